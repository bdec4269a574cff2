// Writes the builder's static form and its last edit into its cell of the notebook.
// The kernel cannot: a page that has been reloaded no longer knows the ids of its outputs.

const KEY = "workbench";
const VIEW = "application/vnd.jupyter.widget-view+json";

// Each cell that shows this builder, with the index of that output. Only JupyterLab tells.
function* places(model) {
  for (const cell of model.widget_manager?.context?.model?.cells ?? []) {
    for (let index = 0; index < (cell.outputs?.length ?? 0); index++) {
      if (cell.outputs.get(index).data[VIEW]?.model_id === model.get("root")) yield [cell, index];
    }
  }
}

function writeOutputs(model) {
  for (const [cell, index] of places(model)) {
    model.get("outputs").forEach(([data, metadata], offset) => {
      const old = cell.outputs.get(index + 1 + offset);
      if (old?.type !== "display_data" || JSON.stringify(old.data) === JSON.stringify(data)) return;
      cell.outputs.set(index + 1 + offset, { output_type: "display_data", data, metadata });
    });
  }
}

// In the cell's metadata, which outlasts running the cell again.
function writeDraft(model) {
  const draft = model.get("draft");
  for (const [cell] of draft === null ? [] : places(model)) {
    if (draft === (cell.getMetadata(KEY)?.draft ?? "")) continue;
    if (draft) cell.setMetadata(KEY, { draft });
    else cell.deleteMetadata(KEY);
  }
}

function render({ model }) {
  const [[cell] = []] = places(model);
  if (cell) model.send(String(cell.getMetadata(KEY)?.draft ?? ""));
  model.on("change:outputs", () => writeOutputs(model));
  model.on("change:draft", () => writeDraft(model));
  writeOutputs(model);
  writeDraft(model);
  const show = (shown) => (model.set("shown", shown), model.save_changes());
  show(true);
  return () => show(false);
}

export default { render };
