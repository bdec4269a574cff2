// Gets what a person does to the kernel, whole and in order, however late the kernel answers.
// Every message has a number, and the kernel answers with it once the page's updates are sent.

const BOXES = "input:read-write, textarea";
const CONTROLS = "input, select, textarea";
const AT = "wb-at-";
const NAMED_KEYS = /^(Enter|Tab|Backspace|Delete|Home|End|Arrow.+)$/;

const visible = (el) => el.checkVisibility();
const isLetter = (key) => [...key].length === 1;

// An address names a control of a step's form, and stays the same when the form is made again.
function addressOf(el) {
  const classes = el.closest(`[class*="${AT}"]`)?.classList ?? [];
  return [...classes].find((name) => name.startsWith(AT));
}

function valueOf(control) {
  if (control.matches("select")) return control.selectedIndex;
  return control.type === "checkbox" ? control.checked : control.value;
}

function shortcut({ key, ctrlKey, metaKey, shiftKey }, typing) {
  if (!ctrlKey && !metaKey) return;
  if (key === "Enter") return "run";
  if (!typing) return { z: shiftKey ? "redo" : "undo", y: "redo" }[key.toLowerCase()];
}

// What the browser would have done with a key in a text box.
function typeInto(box, key) {
  const at = box.selectionStart;
  if (at === null) return; // a date
  const caret = { ArrowLeft: Math.max(at - 1, 0), ArrowRight: at + 1, Home: 0, End: 2 ** 30 }[key];
  const deletion = { Backspace: "delete", Delete: "forwardDelete" }[key];
  if (caret !== undefined) box.setSelectionRange(caret, caret);
  else if (deletion) document.execCommand(deletion);
  else if (isLetter(key)) document.execCommand("insertText", false, key);
}

// And in a list, where letters spell the start of a choice.
function chooseIn(list, key) {
  const texts = [...list.options].map((option) => option.value.toLowerCase());
  const start = (list.dataset.spelled = isLetter(key) ? (list.dataset.spelled ?? "") + key : "");
  const next = list.selectedIndex + ({ ArrowDown: 1, ArrowUp: -1 }[key] ?? 0);
  const index = start ? texts.findIndex((text) => text.startsWith(start.toLowerCase())) : next;
  if (!(index in texts) || index === list.selectedIndex) return;
  list.selectedIndex = index;
  for (const kind of ["input", "change"]) list.dispatchEvent(new Event(kind, { bubbles: true }));
}

// A field's chip writes its name: at the cursor, or else in the first box that wants one.
function insertField(root, { field, formula, side }) {
  const boxes = [...root.querySelectorAll(`.wb-form .wb-${side ?? "takes-fields"} input`)];
  const focused = boxes.find((box) => box === document.activeElement && side !== "listed");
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

// Their values stay ISO text, which ipywidgets' own date picker does not report.
function makeDatePickers(root) {
  for (const box of root.querySelectorAll(".wb-date input[type=text]")) box.type = "date";
}

function connect(model, root) {
  const page = Math.random(); // one builder can be on show in several places
  let [sent, answered, lastPress] = [0, 0, 0];
  const typed = new Map(); // by box: its text, and the number of the message that has it
  const ahead = []; // what was done before the page was ready for it
  let replaying = false;
  let focused = null;
  let wanted = null; // the control that should get the focus once it is on the page
  let lastClick = null;

  const press = (...message) => (lastPress = send(...message));
  const find = (selector) => [...root.querySelectorAll(selector)].find(visible);
  const seeking = () => wanted && !wanted.overdue;
  const controlAt = (address) => `.${CSS.escape(address)} :is(${CONTROLS})`;

  function send(...message) {
    model.send([page, ++sent, ...message]);
    root.toggleAttribute("data-unanswered", true);
    return sent;
  }

  function report(control) {
    const number = send("edit", addressOf(control), valueOf(control));
    if (control.matches(BOXES)) typed.set(control, { text: control.value, number });
  }

  function commit(box) {
    if (typed.get(box)?.number === Infinity) report(box);
  }

  // The answer to an earlier action may have set a box that has been typed in since.
  function restore() {
    for (const [box, { text, number }] of typed) {
      if (number <= answered || !box.isConnected) typed.delete(box);
      else if (box.value !== text) {
        box.value = text;
        box.dispatchEvent(new Event("change", { bubbles: true })); // for ipywidgets' own copy
      }
    }
  }

  function enter(box) {
    commit(box);
    if (!box.closest(".wb-submits")) return;
    root.focus({ preventScroll: true }); // what is typed next is for the next screen
    press("enter", addressOf(box));
  }

  function replay({ key, shiftKey }) {
    const target = document.activeElement;
    if (!root.contains(target)) return;
    if (key === "Tab") {
      const stops = [...root.querySelectorAll(`:is(button, ${CONTROLS}):enabled, summary`)];
      const shown = stops.filter(visible);
      shown[shown.indexOf(target) + (shiftKey ? -1 : 1)]?.focus();
    } else if (target.matches("select")) chooseIn(target, key);
    else if (!target.matches(BOXES)) {
      if (key === "Enter" || key === " ") target.click();
    } else if (key === "Enter") enter(target);
    else typeInto(target, key);
  }

  // A key that only edits text waits for the last press; anything else, for every answer.
  function wait(act, edits = false) {
    ahead.push({ act, edits });
    if (!edits && answered < sent) send("ping"); // in case Jupyter dropped the last answer
    catchUp();
  }

  function catchUp() {
    if (focused && visible(root) && !visible(focused)) rescueFocus();
    if (wanted && answered === sent) giveFocus();
    while (!seeking() && !replaying && answered >= (ahead[0]?.edits ? lastPress : sent)) {
      if (!ahead.length) break;
      replaying = true;
      try {
        ahead.shift().act();
      } finally {
        replaying = false;
      }
    }
    root.toggleAttribute("data-unanswered", answered < sent || ahead.length > 0);
  }

  // With the focus on nothing, JupyterLab would take the next keys as notebook commands.
  function rescueFocus() {
    const lost = focused;
    focused = null;
    commit(lost);
    if (![lost, document.body].includes(document.activeElement)) return;
    root.focus({ preventScroll: true });
    if (seeking()) return;
    if (lost.matches(".wb-run")) wanted = { selector: ".wb-run" };
    else if (addressOf(lost)) {
      wanted = { selector: controlAt(addressOf(lost)), caret: lost.selectionStart };
    }
  }

  function giveFocus() {
    const active = document.activeElement;
    const inAnotherBox = active.matches(CONTROLS) && visible(active) && !ahead.length;
    const control = find(wanted.selector);
    const movedOn = wanted.overdue ? active !== root : inAnotherBox || !root.contains(active);
    if (movedOn) wanted = null;
    else if (control) {
      const caret = wanted.caret ?? control.value.length;
      wanted = null;
      control.focus({ preventScroll: true });
      if (control.matches(BOXES) && control.type !== "date") control.setSelectionRange(caret, caret);
    } else {
      const sought = wanted; // it may never come, so keys do not wait long for it
      sought.timer ??= setTimeout(() => ((sought.overdue = true), catchUp()), 500);
    }
  }

  function onKey(event) {
    const { key, target } = event;
    const command = shortcut(event, target.matches(BOXES) && !ahead.length);
    const plain = !event.ctrlKey && !event.metaKey && !event.isComposing;
    const replayable = plain && (isLetter(key) || NAMED_KEYS.test(key));
    const early = (answered < lastPress || seeking()) && !target.matches(CONTROLS);
    // In a list of rows, the box that Tab should reach may be on its way.
    const outruns = key === "Tab" && answered < sent && target.closest(".wb-growing");
    if (command) {
      const act = () => (commit(document.activeElement), press(command));
      ahead.length ? wait(act) : act();
    } else if ((ahead.length || early || outruns) && replayable) {
      wait(() => replay(event), key !== "Enter" && key !== "Tab");
    } else if (plain && key === "Enter" && target.matches("input:read-write")) {
      return enter(target);
    } else return;
    event.preventDefault();
    event.stopPropagation();
  }

  function onClick(event) {
    const target = event.target.closest(`button, ${BOXES}, [type=checkbox]`);
    if (!target) return;
    const { action, field } = target.dataset;
    // The first half of a double click may have put another button under the pointer.
    if (event.detail < 2) lastClick = action ?? target;
    const slipped = target.matches("button") && lastClick !== (action ?? target);
    if (!slipped && !field && (replaying || !ahead.length)) return;
    event.preventDefault();
    event.stopPropagation();
    if (slipped) return;
    const again = () => {
      const twin = action ? find(`[data-action="${CSS.escape(action)}"]`) : target;
      if (root.contains(document.activeElement)) twin?.focus({ preventScroll: true });
      twin?.click();
    };
    // The box that a chip fills may be on its way.
    wait(field ? () => insertField(root, target.dataset) : again);
  }

  function onInput({ target }) {
    if (!addressOf(target)) return;
    if (target.closest(".wb-on-enter")) typed.set(target, { text: target.value, number: Infinity });
    else report(target);
  }

  const first = { capture: true }; // ipywidgets' boxes keep their keys to themselves
  root.addEventListener("keydown", onKey, first);
  root.addEventListener("click", onClick, first);
  root.addEventListener("beforeinput", restore, first);
  root.addEventListener("input", onInput, first);
  root.addEventListener("click", (event) => {
    if (event.composedPath().some((el) => el.matches?.("button"))) press("ping");
  });
  // JupyterLab would take Enter, arrows and letters as notebook commands ("d d" deletes the cell).
  root.addEventListener("keydown", (event) => {
    if (!event.ctrlKey && !event.metaKey) event.stopPropagation();
  });
  root.addEventListener("mousedown", (event) => {
    // The notebook moves the focus to a cell that is clicked; a control inside should keep it.
    if (event.target.closest("button, summary")) event.stopPropagation();
    if (event.target.closest("[data-field]")) event.preventDefault(); // the cursor stays put
  });
  root.addEventListener("focusin", ({ target }) => (focused = target));
  root.addEventListener("focusout", ({ target }) => {
    delete target.dataset.spelled;
    commit(target);
    setTimeout(() => {
      const wasLeft = visible(target) && document.activeElement !== target;
      if (wasLeft && focused === target) focused = null;
    });
  });
  model.on("msg:custom", ([to, number, address]) => {
    if (to !== page) return;
    // After the updates that came before it, which ipywidgets applies through promises.
    setTimeout(() => {
      answered = number;
      if (address) wanted = { selector: controlAt(address) };
      restore();
      catchUp();
    });
  });
  const changes = { subtree: true, childList: true, attributeFilter: ["class"] };
  new MutationObserver(() => (makeDatePickers(root), catchUp())).observe(root, changes);
  makeDatePickers(root);
  root.tabIndex = -1;
  root.dataset.connected = "";
}

function render({ model, el }) {
  el.classList.add("wb-inbox");
  const watcher = new ResizeObserver(() => {
    const root = el.closest(".wb-builder");
    if (!root) return;
    watcher.disconnect();
    connect(model, root);
  });
  watcher.observe(el);
}

export default { render };
