from fairteach.cli import app

app(prog_name="fairteach")
