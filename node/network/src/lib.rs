//! A node's connections: libp2p, the handshake, framed streams and file transfer.
