// Shows HTML from the kernel, and reports clicks on elements that have data-action.

function whenAttached(el, then) {
  const watcher = new ResizeObserver(() => {
    if (!el.isConnected) return;
    watcher.disconnect();
    then();
  });
  watcher.observe(el);
}

// JupyterLab would take Enter, arrows and letters as notebook commands ("d d" deletes the cell).
function keepKeys(root) {
  if (!root || root.dataset.keysKept) return;
  root.dataset.keysKept = "yes";
  root.addEventListener("keydown", (event) => {
    const command = event.ctrlKey || event.metaKey;
    const key = event.key.toLowerCase();
    const typing = event.target.matches("textarea, input:read-write");
    if (command && !typing && (key === "z" || key === "y")) {
      root.querySelector(key === "y" || event.shiftKey ? ".wb-redo" : ".wb-undo")?.click();
    } else if (command && key === "enter") {
      root.querySelector(".wb-run")?.click();
    } else {
      if (!command) event.stopPropagation();
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  });
  // The notebook moves the focus to a cell that is clicked; a control inside should keep it.
  root.addEventListener("mousedown", (event) => {
    if (event.target.closest("button, summary")) event.stopPropagation();
  });
}

// A field's chip writes its name: at the cursor, or else in the first box that wants one.
function insertField(root, { field, formula, side }) {
  const kind = side ? ".wb-takes-right" : ".wb-takes-fields";
  const boxes = [...root.querySelectorAll(`.wb-form ${kind} input`)];
  const focused = boxes.find((box) => box === document.activeElement);
  const box = focused ?? boxes.find((each) => !each.value) ?? boxes.at(-1);
  if (!box) return;
  const inFormula = box.closest(".wb-formula");
  const midway = box === focused && /[^\p{L}\p{N}_]$/u.test(box.value.slice(0, box.selectionStart));
  if (inFormula || midway) {
    if (!focused) box.setSelectionRange(box.value.length, box.value.length);
    box.setRangeText(formula, box.selectionStart, box.selectionEnd, "end");
    box.focus();
  } else {
    box.value = field;
    if (focused) root.focus({ preventScroll: true }); // so that the next chip fills the next box
  }
  box.dispatchEvent(new Event("input", { bubbles: true }));
}

// The form's widgets arrive a moment after its heading. It never takes the cursor from a box.
function focusForm(el, number, tries = 600) {
  const active = document.activeElement;
  if (active.matches("input, select, textarea") && active.offsetParent && tries < 590) return;
  const screen = el.parentElement;
  const form = screen?.querySelector(`.wb-form-${number}, .wb-search`);
  const box = [...(form?.querySelectorAll("input, select") ?? [])].find((each) => each.offsetParent);
  if (box) box.focus({ preventScroll: true });
  else if (tries) setTimeout(() => focusForm(el, number, tries - 1), 16);
}

// In pieces, because Jupyter drops the connection on a message of 10 MB.
async function upload(model, file, button) {
  let offset = 0;
  do {
    const piece = await file.slice(offset, offset + 2 ** 21).arrayBuffer();
    const received = new Promise((resolve) => {
      const once = () => (model.off("msg:custom", once), resolve());
      model.on("msg:custom", once);
    });
    model.send(["upload", file.name, offset, file.size], undefined, [piece]);
    await received;
    offset += piece.byteLength;
    button.textContent = `Uploading ${Math.round((100 * offset) / file.size)}%`;
  } while (offset < file.size);
  button.textContent = "Upload…";
}

// Brings the column that a step made or used into view.
function reveal(box) {
  const cell = box.querySelector("[data-reveal]");
  if (!cell) return;
  const [inner, outer] = [cell.getBoundingClientRect(), box.getBoundingClientRect()];
  if (inner.left < outer.left || inner.right > outer.right) {
    box.scrollLeft += inner.left - outer.left - Math.max(0, outer.width - inner.width) / 2;
  }
}

function render({ model, el }) {
  let pressed = false;
  let shown = null;
  let formFocused = null;

  function draw() {
    // Replacing a button between press and release would lose the click.
    if (pressed || shown === model.get("html")) return;
    const focused = el.contains(document.activeElement) ? document.activeElement : null;
    const scrolls = [...el.querySelectorAll(".wb-scroll")].map((box) => box.scrollLeft);
    const opened = [...el.querySelectorAll("details")].map((details) => details.open);
    el.innerHTML = shown = model.get("html");
    el.querySelectorAll(".wb-scroll").forEach((box, i) => {
      box.scrollLeft = scrolls[i] ?? 0;
      reveal(box);
    });
    el.querySelectorAll("details").forEach((details, i) => (details.open = opened[i] ?? false));
    const form = el.querySelector("[data-focus]")?.dataset.focus;
    if (form && form !== formFocused) focusForm(el, (formFocused = form));
    if (!focused) return;
    const twin = [...el.querySelectorAll("button:enabled")].find(
      (button) => button.dataset.action === focused.dataset.action,
    );
    (twin ?? el.querySelector("[aria-current]") ?? el.closest(".wb-builder")).focus({
      preventScroll: true,
    });
  }

  function release() {
    setTimeout(() => {
      pressed = false;
      draw();
    });
  }

  el.classList.add("wb", "wb-panel", "tex2jax_ignore", "mathjax_ignore");
  el.addEventListener("pointerdown", () => {
    pressed = true;
    const once = new AbortController();
    for (const end of ["pointerup", "pointercancel"]) {
      document.addEventListener(end, () => (once.abort(), release()), { signal: once.signal });
    }
  });
  el.addEventListener("click", async (event) => {
    const button = event.target.closest("button");
    if (button?.dataset.action) model.send(JSON.parse(button.dataset.action));
    if (button?.dataset.field) insertField(el.closest(".wb-builder"), button.dataset);
    if (button?.dataset.upload) el.querySelector("input[type=file]").click();
    if (button?.dataset.copy) {
      const text = el.querySelector(button.dataset.copy);
      getSelection().selectAllChildren(text);
      await navigator.clipboard.writeText(text.textContent);
      button.textContent = "Copied";
    }
  });
  el.addEventListener("mousedown", (event) => {
    if (event.target.closest("[data-field]")) event.preventDefault(); // the cursor stays put
  });
  el.addEventListener("change", ({ target }) => {
    if (target.files?.length) upload(model, target.files[0], el.querySelector("[data-upload]"));
  });
  model.on("change:html", draw);
  whenAttached(el, () => {
    const root = el.closest(".wb-builder");
    if (root) root.tabIndex = -1;
    keepKeys(root);
  });
  draw();
}

export default { render };
