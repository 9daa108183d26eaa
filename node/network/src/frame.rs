//! Length-prefixed frames.

use std::io;

use serde::{Serialize, de::DeserializeOwned};
use smartgrid_proto::codec;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The most bytes in the frames that open a stream, some of which strangers send.
pub(crate) const MAX_OPENING: usize = 16 << 10;

pub(crate) fn append<T: Serialize>(buffer: &mut Vec<u8>, value: &T) {
    let body = codec::encode(value);
    buffer.extend_from_slice(&(body.len() as u32).to_be_bytes());
    buffer.extend_from_slice(&body);
}

pub(crate) async fn write<T: Serialize>(
    stream: &mut (impl AsyncWrite + Unpin),
    value: &T,
) -> io::Result<()> {
    let mut buffer = Vec::new();
    append(&mut buffer, value);
    stream.write_all(&buffer).await?;
    stream.flush().await
}

/// Reads a frame of at most `limit` bytes.
pub(crate) async fn read<T: DeserializeOwned>(
    stream: &mut (impl AsyncRead + Unpin),
    limit: usize,
) -> io::Result<T> {
    let body = read_bytes(stream, limit).await?;
    codec::decode(&body).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

/// Likewise, without decoding it. Memory grows only as bytes really arrive.
pub(crate) async fn read_bytes(
    stream: &mut (impl AsyncRead + Unpin),
    limit: usize,
) -> io::Result<Vec<u8>> {
    let length = stream.read_u32().await? as usize;
    if length > limit {
        let problem = format!("a frame of {length} bytes is past the limit of {limit}");
        return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
    }
    let mut body = Vec::with_capacity(length.min(MAX_OPENING));
    if stream.take(length as u64).read_to_end(&mut body).await? < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_frame_is_read_only_whole_and_within_its_limit() {
        let mut bytes = Vec::new();
        append(&mut bytes, &"hello");

        assert_eq!(read::<String>(&mut &bytes[..], 6).await.unwrap(), "hello");
        assert_eq!(
            read::<String>(&mut &bytes[..], 5).await.unwrap_err().kind(),
            io::ErrorKind::InvalidData
        );
        for cut in 0..bytes.len() {
            let error = read::<String>(&mut &bytes[..cut], 6).await.unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::UnexpectedEof);
        }
    }
}
