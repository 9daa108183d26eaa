//! Keys and tokens, each one line of hexadecimal in a file that only its owner reads.

use std::path::Path;
use std::{fs, io};

use data_encoding::HEXLOWER;
use smartgrid_datastore::write_private;
use smartgrid_proto::Keypair;

/// Bytes that nobody can guess.
///
/// # Panics
/// If the kernel has no randomness to give, as nothing is safe then.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel gives random bytes");
    bytes
}

/// `N` such bytes, in hexadecimal.
pub fn random_hex<const N: usize>() -> String {
    HEXLOWER.encode(&random::<N>())
}

/// Saves a key in a new file.
pub fn create_key(path: &Path, key: &Keypair) -> io::Result<()> {
    write_private(path, format!("{}\n", HEXLOWER.encode(&key.seed())).as_bytes())
}

/// Reads a key that [`create_key`] saved.
pub fn read_key(path: &Path) -> io::Result<Keypair> {
    let seed =
        HEXLOWER.decode(read_token(path)?.as_bytes()).ok().and_then(|bytes| bytes.try_into().ok());
    seed.map(Keypair::from_seed)
        .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "it holds no key"))
}

/// Saves a fresh token in a new file.
pub fn create_token(path: &Path) -> io::Result<()> {
    write_private(path, (random_hex::<32>() + "\n").as_bytes())
}

/// Reads a token that [`create_token`] saved.
pub fn read_token(path: &Path) -> io::Result<String> {
    let token = fs::read_to_string(path)?.trim().to_owned();
    if token.is_empty() || !token.chars().all(|c| c.is_ascii_graphic()) {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "it holds no secret"));
    }
    Ok(token)
}
