"""The ``statreg`` command. Each subcommand imports its machinery only when it runs."""

import atexit
import gc
import logging
import os
import signal
import sys

import click

from .. import __version__
from ..core.errors import StatregError
from .apply import apply
from .check_data import check_data
from .demo import demo
from .ensemble import ensemble
from .label_kl import label_kl
from .normative import normative
from .register import register
from .review import review
from .rire import rire
from .shape import shape
from .spect import spect
from .subtract import subtract


@click.group(
    commands=[demo, spect, subtract, register, apply, ensemble, rire, label_kl, shape, check_data, normative, review],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="statreg")
def statreg() -> None:
    """Statistical image registration, and SPECT subtraction for epilepsy. Research software.

    To see what it does, run: statreg demo demo
    """


def main() -> None:
    # Our matrices are tiny, so BLAS's own threads would only spin beside ours.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing makes a great many objects and no garbage. Looking for some, then and at exit, slows a short run.
    gc.set_threshold(300_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's request to stop is like Ctrl-C
    handler, log = logging.StreamHandler(), logging.getLogger("statreg_nipype")
    handler.addFilter(lambda record: record.levelno == logging.INFO)  # commands report a bad verdict themselves
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        sys.exit(statreg(standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as request:
        request.show()
        sys.exit(2)
    except click.ClickException as failure:
        message, status = failure.format_message(), failure.exit_code
    except click.Abort:
        message, status = "interrupted", 130
    except (StatregError, OSError, MemoryError) as failure:
        message, status = str(failure) or "out of memory", 1
    click.echo(f"Error: {' '.join(message.splitlines())}", err=True)
    sys.exit(status)
