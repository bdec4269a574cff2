from playwright.sync_api import expect

CHAIN = "wb.from_chunks([['a b a', 'c'], ['b a']]).flat_map(str.split).group_by().count()"


def test_a_trace_is_steered_by_its_controls(lab):
    lab.cell(f"{CHAIN}.trace()")
    page = lab.page
    expect(page.locator(".wb-phase:visible")).to_have_count(9)
    expect(page.get_by_text("The network carries 5 pairs")).to_be_visible()

    page.get_by_label("Combiner").click()
    expect(page.get_by_text("The network carries 6 pairs")).to_be_visible()

    page.get_by_label("Light up").select_option(label="('b', 2)")
    page.get_by_role("button", name="Next").click()
    expect(page.locator(".wb-phase:visible")).to_have_count(1)
    expect(page.locator(".wb-lit")).to_have_text(["'a b a'", "'b a'"])
    assert "9. write" in lab.saved_and_checked()


def test_a_run_shows_its_sentence_and_pictures(lab):
    outputs = lab.cell(f"{CHAIN}.run(lose_worker=True)")
    expect(lab.page.get_by_text("chunk 0 of stage 1 was redone")).to_be_visible()
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 2
