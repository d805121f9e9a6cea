"""The lecture's examples."""
