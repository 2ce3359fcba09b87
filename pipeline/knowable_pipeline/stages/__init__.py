"""The stages of a study, from its archive to its report: their graph, their storage, and how they are run."""
