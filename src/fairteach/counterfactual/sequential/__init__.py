"""The sequential generator for tables: each column is moved given those before it. No torch."""
