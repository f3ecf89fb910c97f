"""Lets a command take MLCP's options too, without listing them in its help."""

import click

from ingest.cli.output import say, show


class MlcpCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [parameter for parameter in self.get_params(ctx) if isinstance(parameter, click.Option)]
        native = {name for option in options for name in option.opts}
        if all(not word.startswith("-") or word == "-" or word.partition("=")[0] in native for word in args):
            return super().parse_args(ctx, args)
        from ingest.mlcp import syntax, translation

        command = "import" if self.name == "watch" else self.name or ""
        valued = {name for option in options if not option.is_flag for name in option.opts}
        found, left = syntax.split(command, args, native, valued)
        if ignored := [
            f"-{name}" for name in found if name in syntax.IGNORED[command] or name == "transform_namespace"
        ]:
            say(f"the {command} is local, so these are ignored: {' '.join(ignored)}")
        ctx.meta["mlcp"] = {name: value for name, value in found.items() if name in syntax.LOCAL[command]}
        flags = [
            f"{flag}={found[name]}" for name, flag in translation.NATIVE.items() if name in found and flag in native
        ]
        rest = super().parse_args(ctx, flags + left)
        if "input_file_path" in found and ctx.params.get("paths"):
            raise click.UsageError("a stray word stands beside -input_file_path; quote values that hold spaces")
        return rest


def given() -> dict[str, str]:
    """MLCP's options on the command line. Those that are ignored, passwords among them, never get this far."""
    found: dict[str, str] = click.get_current_context().meta.get("mlcp", {})
    return found


def show_counters(counters: dict[str, int], seconds: float, as_json: bool) -> None:
    lines = [f"{name}: {count}" for name, count in counters.items()]
    (say if as_json else show)("\n".join([*lines, f"Total execution time: {seconds:.0f} sec"]))
