"""The application, and the arguments that its commands share."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from viewfuse import __version__
from viewfuse.errors import InputError, reading
from viewfuse.files import is_table

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def viewfuse(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Classify things that are seen in several ways at once. Start with: viewfuse demo"""


def option(help: str, metavar: str | None = None, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False, **more)


def _require_csv(out: Path) -> Path:
    if is_table(out) and out.suffix.lower() != ".csv":
        raise InputError(f"{out}: would hold CSV, whatever its name. End --out in .csv.")
    return out


Data = Annotated[
    Path, typer.Argument(help="A folder of samples or tables; a table; or a file of arrays.")
]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="The folder that train wrote.")]
CsvFile = Annotated[Path, option("The file to write.", "FILE.csv", callback=_require_csv)]
Label = Annotated[str | None, option("The column that holds the classes.", "COLUMN")]
ConfigFile = Annotated[Path | None, option("A TOML file of settings.", "FILE")]
Sets = Annotated[list[str] | None, option("One setting; may be repeated.", "KEY=VALUE", "--set")]
Seed = Annotated[int | None, option("Decides the split and the training. Default: 0.", "N")]
ModelName = Annotated[
    str | None, option("stack, fusion, cnn, a timm name or a paper's network.", "NAME")
]
Epochs = Annotated[int | None, option("Train the fusion network, for this many passes.", "N")]
Budget = Annotated[float | None, option("Plan to finish within this time.", "MINUTES")]
Folds = Annotated[
    int | None, option("Cross-validate; 0 for one split. Default: 5 for small data.", "K")
]
Device = Annotated[str | None, option("cpu, cuda, cuda:1 or mps. Default: the fastest.", "D")]
Skip = Annotated[bool, option("Leave out damaged files, and list them.", None, "--skip-unreadable")]
Overwrite = Annotated[bool, option("Replace what is already there.", None, "--overwrite")]
Arms = Annotated[
    list[str] | None,
    option("Run this arm and its baseline, or all; may be repeated.", "NAME", "--arm"),
]
Precision = Annotated[
    Literal["float32", "bfloat16", "int8"] | None,
    option("Of a frozen image encoder. Default: the run's own."),
]


def parse_value(text: str) -> Any:
    """A TOML value, or else the text as it is."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def parse_pairs(pairs: list[str]) -> dict[str, Any]:
    if bad := [pair for pair in pairs if "=" not in pair]:
        raise InputError(f"{bad[0]!r} must have the form KEY=VALUE")
    split = (pair.partition("=") for pair in pairs)
    return {key.strip(): parse_value(value.strip()) for key, _, value in split}


def gather_settings(file: Path | None, sets: list[str] | None, **flags: Any) -> dict[str, Any]:
    """The file's settings, overridden by --set, overridden by the flags that were given."""
    from viewfuse.settings import Settings

    settings = {}
    if file is not None:
        with reading(file, "TOML settings", "Check the path and the file's syntax."):
            settings = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        try:
            Settings().updated(settings)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
    keys = {
        "label": "data.label",
        "skip_unreadable": "data.skip_unreadable",
        "model": "model.name",
        "epochs": "train.epochs",
    }
    given = {keys.get(k, k): v for k, v in flags.items() if v is not None and v is not False}
    return settings | parse_pairs(sets or []) | given
