"""Starts JupyterLab on loopback, and works a notebook and a builder in it as a person would."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
from playwright.sync_api import expect, sync_playwright

PATIENCE = 90_000
"""Milliseconds. Nothing waits this long unless the machine is badly loaded."""

LAG = int(os.environ.get("WORKBENCH_LAG", "0"))
"""Milliseconds. Each message from the kernel is late by a random time of up to this."""

# Keeps the order of the kernel's messages. `kernelLine.hold()` stops them until `release()`.
SLOW_LINE = """lag => {
    const line = (window.kernelLine = { held: false, waiting: [] });
    let due = 0;
    const deliver = () => {
        while (!line.held && line.waiting[0]?.due <= performance.now()) line.waiting.shift().go();
        if (!line.held && line.waiting.length) setTimeout(deliver, 2);
    };
    line.hold = () => (line.held = true);
    line.release = () => ((line.held = false), deliver());
    const { get, set } = Object.getOwnPropertyDescriptor(WebSocket.prototype, "onmessage");
    Object.defineProperty(WebSocket.prototype, "onmessage", { get, set(receive) {
        const late = event => {
            const gap = Math.random() < 0.1 ? (Math.random() * lag) / 5 : 0;
            due = Math.max(due + gap, performance.now() + Math.random() * lag);
            if (line.waiting.push({ due, go: () => receive(event) }) === 1) deliver();
        };
        set.call(this, this.url.includes("/api/kernels/") ? late : receive);
    } });
}"""

NOTEBOOK = "jupyterapp.shell.currentWidget"
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}


def chromium():
    names = ("chromium", "chromium-browser", "google-chrome", "chrome")
    return os.environ.get("WORKBENCH_CHROMIUM") or next(
        filter(None, map(shutil.which, names)), None
    )


@contextmanager
def server(home):
    """The address of a notebook on a new server, whose files and settings are all under `home`."""
    root, runtime = home / "root", home / "runtime"
    root.mkdir()
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    cells = [nbformat.v4.new_code_cell()]
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
    nbformat.write(notebook, root / "analysis.ipynb")
    for plugin, values in SETTINGS.items():
        file = home / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps(values))
    token = secrets.token_hex(16)
    environment = {
        **os.environ,
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        "JUPYTER_TOKEN": token,
        "JUPYTER_RUNTIME_DIR": str(runtime),
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "IPYTHONDIR": str(home / "ipython"),
        "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces"),
    }
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--port=0", f"--ServerApp.root_dir={root}"),
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    log = home / "server.log"
    with log.open("w") as out:
        process = subprocess.Popen(command, env=environment, stdout=out, stderr=out)
    try:
        end = time.monotonic() + PATIENCE / 1000
        while not (ports := _ports(runtime)):
            assert process.poll() is None and time.monotonic() < end, log.read_text()
            time.sleep(0.1)
        yield f"http://127.0.0.1:{ports[0]}/lab/tree/analysis.ipynb?token={token}"
    finally:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()


def _ports(runtime):
    texts = (file.read_text() for file in runtime.glob("jpserver-*.json"))
    return [json.loads(text)["port"] for text in texts if text.rstrip().endswith("}")]


@contextmanager
def lab(home, width=1000, height=1000, scale=1):
    expect.set_options(timeout=PATIENCE)
    with server(home) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium())
        context = browser.new_context(
            viewport={"width": width, "height": height},
            device_scale_factor=scale,
            permissions=["clipboard-read", "clipboard-write"],
        )
        context.set_default_timeout(PATIENCE)
        context.add_init_script(f"({SLOW_LINE})({LAG})")
        yield Lab(context.new_page(), address, home / "root")
        browser.close()


class Lab:
    def __init__(self, page, address, root):
        self.page, self.address, self.root = page, address, root
        self.folder = root
        self.script_errors = []
        page.on("pageerror", lambda error: self.script_errors.append(str(error.stack)))
        page.on("dialog", lambda dialog: dialog.accept())
        self.load()

    def load(self):
        self.page.goto(self.address)
        self.wait_for_kernel()
        self.page.evaluate("jupyterapp.shell.collapseLeft()")

    def wait_for_kernel(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
            " === 'idle'"
        )

    @contextmanager
    def unanswered(self):
        """Nothing from the kernel reaches the page until the block ends."""
        expect(self.page.locator("[data-unanswered]")).to_have_count(0)
        self.page.evaluate("kernelLine.hold()")
        try:
            yield
        finally:
            self.page.evaluate("kernelLine.release()")

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }",
            [name, arguments],
        )

    def start_again(self, name):
        """An empty notebook, working in a new folder."""
        self.folder = self.root / name
        self.folder.mkdir()
        self.cell(
            "import os, workbench as wb\nfrom workbench import agg\n"
            "for _name, _old in list(globals().items()):\n"
            "    if isinstance(_old, wb.Workbench): _old.close()\n"
            f"os.chdir({str(self.folder)!r})"
        )
        self.page.evaluate(
            f"() => {{ const m = {NOTEBOOK}.model.sharedModel;"
            " m.deleteCellRange(0, m.cells.length - 1) }"
        )

    def cell(self, source):
        """Run `source` in a new last cell, and give that cell's outputs."""
        # In one go, since a redraw of the builder that has the focus makes its cell active again.
        outputs = self.page.evaluate(
            f"""async (source) => {{
                const cells = {NOTEBOOK}.model.sharedModel;
                const metadata = {{trusted: true}};
                const cell = cells.addCell({{cell_type: "code", source, metadata}});
                {NOTEBOOK}.content.activeCellIndex = cells.cells.length - 1;
                await jupyterapp.commands.execute("notebook:run-cell");
                return cell.getOutputs();
            }}""",
            source,
        )
        failures = [output for output in outputs if output["output_type"] == "error"]
        assert not failures, "\n".join(failures[0]["traceback"])
        return outputs

    def saved_and_checked(self):
        """The last cell as it would be saved now, once nbval has run it again and passed it."""
        cell = self.page.evaluate(f"{NOTEBOOK}.model.sharedModel.cells.at(-1).toJSON()")
        cells = [nbformat.v4.new_code_cell("import workbench as wb"), cell]
        saved = self.folder / "saved.ipynb"
        saved.write_text(json.dumps({**nbformat.v4.new_notebook(), "cells": cells}))
        command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", saved.name]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout
        return json.dumps(cell)

    def value(self, expression):
        """What an expression gives in the kernel, by way of JSON."""
        outputs = self.cell(f"import json; print(json.dumps({expression}))")
        return json.loads("".join(o["text"] for o in outputs if o.get("name") == "stdout"))

    def builder(self, arguments="", name="builder"):
        number = self.page.locator(".wb-builder").count()
        self.cell(f"{name} = wb.Workbench({arguments})\n{name}")
        root = self.page.locator(".wb-builder").nth(number)
        expect(root.get_by_role("heading").first).to_be_visible()
        expect(root.get_by_role("button", name="Run", exact=True)).to_be_visible()
        return Builder(root)

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute(
            "data-jp-theme-name", f"JupyterLab {name}"
        )
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)


class Builder:
    """One builder on the page. Controls are found by their roles and labels."""

    def __init__(self, root):
        self.root = root
        self.steps = root.locator(".wb-step .wb-name")
        self.counts = root.locator(".wb-step .wb-count")
        self.page = root.locator(".wb-page")
        self.alert = root.get_by_role("alert")

    def button(self, name):
        return self.root.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).click()

    def tile(self, title):
        name = self.root.page.get_by_text(title, exact=True)
        self.root.locator(".wb-tile:visible").filter(has=name).click()

    def heading(self, name):
        """Pick a column of the preview."""
        self.table("After").locator("th button").get_by_text(name, exact=True).first.click()

    def box(self, label):
        return self.root.get_by_label(label, exact=True).filter(visible=True)

    def expect_form(self, title):
        expect(self.root.get_by_role("heading")).to_have_text([title])

    def add(self, title):
        self.press("Add step")
        self.tile(title)
        self.expect_form(title)
        expect(self.root.locator(".wb-form :focus")).to_have_count(1)

    def select(self, title):
        self.steps.filter(has_text=title).first.click()
        self.expect_form(title)

    def tab(self, name):
        self.root.get_by_role("tab", name=name).click()
        expect(self.root.get_by_role("tab", selected=True)).to_have_text(name)

    def run(self):
        self.press("Run")
        expect(self.root.get_by_text("Counts are of the last run.")).to_be_visible()

    def table(self, name):
        return self.root.get_by_role("table", name=name)

    def rows(self, name):
        expect(self.table(name)).to_be_visible()
        return self.table(name).evaluate(
            "table => [...table.tBodies[0].rows].map(r => [...r.cells].map(c => c.textContent))"
        )

    def expect_column(self, name, number, texts):
        cells = self.table(name).locator(f"tbody td:nth-child({number + 1})")
        expect(cells).to_have_text([str(text) for text in texts])
