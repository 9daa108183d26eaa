//! Sources, from the user's files to a task at a site. The ignored tests need root, uv,
//! micromamba, pixi, and access to PyPI and conda-forge.

mod conda;
mod hints;
mod index;
mod pip;
mod reading;
mod site;
mod user;
