"""`coralsim settings`."""

import json

import click

from coralsim.cli.options import machine_options
from coralsim.config import Value, load_config


@click.command("settings")
@machine_options
@click.option("--toml", "as_toml", is_flag=True, help="Print a machine file with these settings.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(machine: str | None, settings: dict[str, Value], as_toml: bool, as_json: bool) -> None:
    """List the machine's settings, with their values and sources."""
    config = load_config(machine, settings)
    listed = {key: setting for key, setting in config.table.items() if config.takes(key)}
    if as_toml:
        click.echo(config.to_toml(), nl=False)
    elif as_json:
        table = {
            key: {
                "value": config[key],
                "accepts": each.accepted,
                "source": config.source_of(key),
                "meaning": each.meaning,
            }
            for key, each in listed.items()
        }
        click.echo(json.dumps(table, indent=2))
    else:
        changed = config.changes
        width = max(map(len, listed))
        for key, setting in listed.items():
            source = "changed" if key in changed else config.source_of(key)
            click.echo(f"{key:{width}}  {setting.format(config[key]):>8}  {source:10}  {setting.meaning}")
