"""Settings: layers of YAML, merged into one HyperPyYAML document. docs/settings.md has the rules.

This package only merges; whatever a value means, HyperPyYAML works it out. `settings.Settings` is the way in.

    files, changes, saved    what the shipped files, the recipe and the command line say
    backends, merge          how that becomes one document
    axes, sweep              how lists of values become the systems of a comparison
    effects                  which settings would have no effect
    evaluate                 the calls to HyperPyYAML
"""
