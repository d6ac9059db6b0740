"""The report of `l3 doctor`, as the command, Python and the REST API all give it."""

from typing import Literal

from pydantic import BaseModel, Field, computed_field

Status = Literal["ok", "warning", "broken", "skipped"]


class CheckResult(BaseModel):
    """The verdict on one thing that was checked."""

    subject: str
    status: Status = Field(
        description="`broken` means that something that is set up does not work. `warning` means "
        "that l3 can run, but not do everything."
    )
    detail: str
    advice: str = Field("", description="What to do about it.")
    figures: dict[str, float] = Field({}, description="Any measurements, by name.")


class Diagnosis(BaseModel):
    """All that `l3 doctor` found."""

    version: str
    findings: list[CheckResult]

    @computed_field(description="Whether nothing is broken.")  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return all(finding.status != "broken" for finding in self.findings)


def found(
    subject: str, status: Status, detail: str, advice: str = "", **figures: float
) -> CheckResult:
    return CheckResult(
        subject=subject, status=status, detail=detail, advice=advice, figures=figures
    )
