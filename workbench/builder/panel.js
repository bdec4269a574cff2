// Shows HTML from the kernel, and reports clicks on elements that have data-action.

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
    if (!focused) return;
    const twin = [...el.querySelectorAll("button")].find(
      (button) => button.dataset.action === focused.dataset.action,
    );
    (twin ?? el.querySelector("[aria-current]"))?.focus({ preventScroll: true });
  }

  function holdUntil(...ends) {
    pressed = true;
    const once = new AbortController();
    const release = () => (once.abort(), setTimeout(() => ((pressed = false), draw())));
    for (const end of ends) addEventListener(end, release, { signal: once.signal, capture: true });
  }

  el.classList.add("wb", "wb-panel", "tex2jax_ignore", "mathjax_ignore");
  el.addEventListener("pointerdown", () => holdUntil("pointerup", "pointercancel"));
  el.addEventListener("keydown", ({ key }) => key === " " && holdUntil("keyup", "blur"));
  el.addEventListener("click", async (event) => {
    const button = event.target.closest("button");
    if (button?.dataset.action) model.send(JSON.parse(button.dataset.action));
    if (button?.dataset.upload) {
      // Not a part of the page, which may be redrawn while the person is choosing.
      const chooser = Object.assign(document.createElement("input"), { type: "file" });
      chooser.onchange = () => chooser.files.length && upload(model, chooser.files[0], button);
      chooser.click();
    }
    if (button?.dataset.copy) {
      const text = el.querySelector(button.dataset.copy);
      getSelection().selectAllChildren(text);
      await navigator.clipboard.writeText(text.textContent);
      button.textContent = "Copied";
    }
  });
  model.on("change:html", draw);
  draw();
}

export default { render };
