"""The steps of the workflow. A module holds a stage, and each of its public functions is a step.

A step reads files, calls the library and writes files. Its parameters are filled by name: those
that are paths from its rule's inputs and outputs, and the others from its job's settings.
"""
