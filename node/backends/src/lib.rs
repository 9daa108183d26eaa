//! What the DRM drives: the local runner and its confinement.
