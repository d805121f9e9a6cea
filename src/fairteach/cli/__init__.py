"""The `fairteach` command. Each subcommand imports the slow libraries only when it runs."""

import typer

from fairteach.cli import audit, pipeline, teach

app = typer.Typer(
    help="Teach a classifier to be fairer, and audit classifiers and generators for fairness.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command()(pipeline.init)
app.command(context_settings={"ignore_unknown_options": True})(pipeline.run)
app.command()(teach.teach)
app.command()(teach.predict)
app.command()(audit.audit)
app.command()(audit.audit_samples)
app.command()(audit.counterfactuals)
app.command()(audit.flip_test)
