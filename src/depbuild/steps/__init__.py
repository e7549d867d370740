"""The steps of a build, one module each. They know nothing of doit or the command line.

Each has the same three functions:

    inputs(plan)                    what decides its result, by the label that `depbuild plan` shows
    faults(plan, options, result)   what is no longer as its last run left it
    run(plan, options, *earlier)    its result, from the results of the steps that it uses

A result is a frozen dataclass. Its fields with `compare=False` only tell how the run went, and
never make a later step run. Heavy modules are imported inside `run`, so that a build with nothing
to do is quick.
"""
