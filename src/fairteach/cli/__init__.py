"""The `fairteach` command. Each subcommand imports the slow libraries only when it runs."""

import typer

from fairteach.cli import audit, pipeline, predict, samples, teach

app = typer.Typer(
    help="Teach a classifier to be fairer, and audit classifiers and generators for fairness.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command()(pipeline.init)
app.command(context_settings={"ignore_unknown_options": True})(pipeline.run)
for command in [teach.teach, *predict.COMMANDS, *audit.COMMANDS, *samples.COMMANDS]:
    app.command()(command)
