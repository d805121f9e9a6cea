"""From stored predictions to tables, figures and pages."""
