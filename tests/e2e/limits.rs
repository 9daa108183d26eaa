//! What a task cannot do, and what it is told when it tries.
