"""The ``serve`` command, which serves a catalogue over HTTP."""

import re

import click

from omnipulse.cli import options
from omnipulse.cli.formatting import escape_control_characters, print_line
from omnipulse.errors import make_missing_extra_error
lazy from omnipulse.web import server


def _validate_token(ctx: click.Context, _: click.Parameter, token: str | None) -> str | None:
    if token is not None and not re.fullmatch(r"[\w.~-]{8,}", token, re.ASCII):
        raise click.BadParameter("expected 8 or more letters, digits, '.', '_', '~' or '-'")
    return token


@click.command("serve")
@options.dbs
@click.option("--port", type=click.IntRange(0, 65535), default=8000, metavar="N", show_default=True,
              help="The port; 0 selects a free one.")  # fmt: skip
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", show_default=True,
              help="The address to bind. Except on loopback, a token is required.")  # fmt: skip
@click.option("--token", envvar="OMNIPULSE_TOKEN", show_envvar=True, callback=_validate_token,
              help="Require this token, rather than a random one or none.")  # fmt: skip
@click.option("--allow-host", "allowed_hosts", multiple=True, metavar="NAME",
              help="Also accept requests for this host name; may be repeated.")  # fmt: skip
@options.jobs
def serve_catalogue(
    dbs: tuple[str, ...],
    port: int,
    host: str,
    token: str | None,
    allowed_hosts: tuple[str, ...],
    jobs: int | None,
) -> None:
    """Search and play a catalogue in the browser, and serve its JSON API.

    \b
    Example:
      omnipulse serve --db music.db
    """
    try:
        run_server = server.run_server  # The first use resolves the lazy import.
    except ModuleNotFoundError as error:
        raise make_missing_extra_error("web") from error

    def print_url(url: str) -> None:
        print_line(escape_control_characters(f"Serving on {url} (Ctrl-C stops)"))

    run_server(
        dbs,
        host=host,
        port=port,
        host_names=allowed_hosts,
        token=token,
        jobs=jobs,
        on_listening=print_url,
    )
