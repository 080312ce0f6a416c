"""What the command line asks of a bulk run."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from radixq_shared.errors import CommandError


class Detail(StrEnum):
    LOW = "low"
    HIGH = "high"


@dataclass(frozen=True)
class TableOptions:
    """Each field is a flag that only tables and folders take."""

    prompt: str | None
    prompt_file: Path | None
    system: str | None
    system_file: Path | None
    schema: str | None
    model: str | None
    max_tokens: int | None
    temperature: float | None
    extra_body: str | None
    image_column: list[str] | None
    detail: Detail | None
    sheet: str | None
    header_row: int | None
    include: list[str] | None

    def refuse(self, *names: str, because: str) -> None:
        """A flag that would have no effect is a mistake."""
        for name in names:
            if getattr(self, name) is not None:
                raise CommandError(f"--{name.replace('_', '-')} has no effect, because {because}.")


@dataclass(frozen=True)
class RunOptions:
    output: Path
    limit: int | None
    retry_failed: bool
    fresh: bool

    @property
    def journal(self) -> Path:
        return self.output.with_name(f"{self.output.name}.batch")

    def check(self, source: Path) -> None:
        source.stat()
        if self.output.exists() and (not self.output.is_file() or self.output.samefile(source)):
            raise CommandError("--output must be a file, and another than the input.")
        if not self.output.parent.is_dir():
            raise CommandError(f"--output is in {self.output.parent}, which is not a folder.")
        if self.fresh and self.retry_failed:
            raise CommandError("Give either --fresh or --retry-failed.")
