"""The HTML report as a user meets it: what to click, and what it shows."""

import browser
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

FLAME_ROW = 19


class Page:
    def __init__(self, driver):
        self.driver = driver
        browser.wait_for(
            driver,
            lambda: self.script(
                "performance.getEntriesByName('drawn').length || !/^Reading/.test(document.getElementById('status').textContent)"
            ),
        )
        assert not self.find("#status").is_displayed(), self.find("#status").text

    def script(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def each(self, selector, expression="e.textContent"):
        return self.script(f"Array.from(document.querySelectorAll(arguments[0]), e => {expression})", selector)

    def text(self, selector):
        return self.each(selector)[0]

    def value(self, selector):
        return float(self.each(selector, "e.dataset.value")[0])

    def show(self, element):
        """In the middle of the window, and so not under the toolbar."""
        self.script("arguments[0].scrollIntoView({block: 'center'})", element)
        return element

    def click(self, selector):
        self.show(self.find(selector)).click()

    def press(self, text):
        self.show(self.driver.find_element("xpath", f'//button[.="{text}"]')).click()

    def keys(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def choose(self, control, text):
        choice = Select(self.find(control))
        choice.select_by_index(
            next(i for i, each in enumerate(self.each(f"{control} option")) if each.startswith(text))
        )

    def choose_metric(self, value):
        Select(self.find("#metric")).select_by_value(value)

    def enter_range(self, start, end):
        self.find("#from").send_keys(str(start), Keys.TAB)
        self.keys(str(end), Keys.ENTER)

    def rows(self, tab):
        """Each as its name and the numbers of its other columns."""
        self.click(f"#tab-{tab}")
        while self.find("#more-rows").is_displayed():
            self.click("#more-rows")
        return self.each(
            "#table tbody tr",
            "[e.lastChild.textContent, ...[...e.cells].slice(0, -1).map(cell => Number(cell.dataset.value))]",
        )

    def self_by_name(self, tab):
        return {name: own for name, own, *_ in self.rows(tab) if own}

    def tracks(self):
        return self.each(".track > :first-child")

    def viewport(self):
        """In milliseconds."""
        return self.each("#shown-time", "[e.dataset.from / 1e6, e.dataset.to / 1e6]")[0]

    def pointer_at(self, canvas, share, y, actions=None):
        """`share` is of the canvas's width, and `y` counts from the top of the window."""
        box = self.script("arguments[0].getBoundingClientRect()", self.find(canvas))
        actions = actions or ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(round(box["left"] + share * box["width"]), round(y))
        return actions

    def pointer_on_track(self, label, milliseconds, actions=None, nth=0):
        self.show(self.find("#timeline"))
        tops = self.each(".track", "e.getBoundingClientRect().top")
        top = [top for top, name in zip(tops, self.tracks(), strict=True) if name == label][nth]
        start, end = self.viewport()
        return self.pointer_at("#timeline canvas", (milliseconds - start) / (end - start), top + 11, actions)

    def click_flame(self, share, depth):
        top = self.script("arguments[0].getBoundingClientRect().top", self.show(self.find("#flame canvas")))
        self.pointer_at("#flame canvas", share, top + FLAME_ROW * (depth + 0.5)).click().perform()
        return self.flame_cursor()

    def flame_cursor(self):
        return self.text("#flame-status .code"), self.value("#flame-status") / 1e6

    def facts(self):
        return dict(zip(self.each("#details dt"), self.each("#details dd"), strict=True))

    def pixels(self, canvas):
        self.driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")
        return self.script("arguments[0].toDataURL()", self.find(canvas))
