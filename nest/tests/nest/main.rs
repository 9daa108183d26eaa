//! Communities of Nests in virtual time.

mod chaos;
mod discovery;
mod input;
mod joining;
mod monitoring;
mod overlay;
mod scripted;
mod searches;
mod shape;
mod twins;
mod world;
