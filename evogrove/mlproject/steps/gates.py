"""Quality gates. They are decided before anything is delivered, so no outage can get round them."""

from evogrove.tracking.run import JobRun


class Gates:
    """`what` is the thing that a miss keeps out of the registry, if any."""

    def __init__(self, what: str | None) -> None:
        self._what, self._checked, self._misses = what, False, list[str]()

    def check(self, miss: str | None) -> None:
        self._checked = True
        self._misses += [miss] if miss else []

    def at_least(self, name: str, value: float, least: float | None) -> None:
        if least is not None:
            self.check(None if value >= least else f"{name} is {value:.4f}, below {least:g}.")

    def at_most(self, name: str, value: float, most: float | None) -> None:
        if most is not None:
            self.check(None if value <= most else f"{name} is {value:.4f}, above {most:g}.")

    @property
    def missed(self) -> str | None:
        consequence = [f"The {self._what} was logged but not registered."] * bool(self._what)
        return " ".join(self._misses + consequence) if self._misses else None

    def tag(self, run: JobRun) -> None:
        if self._checked:
            tag_gate(run, passed=not self._misses)


def tag_gate(run: JobRun, passed: bool) -> None:
    run.set_tags({"evogrove.gate": "passed" if passed else "failed"})
