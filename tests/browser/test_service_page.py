from playwright.sync_api import expect

from tests.browser import driver


def test_photos_dropped_on_the_service_get_their_verdicts(browser, detector, shapes, tmp_path):
    detector.save(tmp_path / "saved")
    (broken := tmp_path / "&amp; broken.jpg").write_bytes(b"nonsense")
    known = detector.score(shapes / "known/red").sort_values("score").path.iloc[0]
    with driver.running("serve", tmp_path / "saved") as url:
        page = driver.new_page(browser)
        page.goto(url)
        page.locator("input").set_input_files([known, shapes / "novel/white/white_000.png", broken])
        verdicts = ["No verdict", "Flagged as unfamiliar", "Familiar: red"]
        expect(page.locator("article b")).to_have_text(verdicts)
        expect(page.get_by_text("&amp; broken.jpg")).to_be_visible()
        assert not page.errors
        page.close()
