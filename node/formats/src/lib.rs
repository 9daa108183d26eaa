//! Job files, each lowered into the one job model.
