//! A port for a server that a test stops and starts again.

use tokio::net::TcpSocket;

/// Bound but not listening, so that no other test is given the port while its server is down.
pub struct ReservedPort {
    pub port: u16,
    _socket: TcpSocket,
}

impl ReservedPort {
    pub fn any() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        Self {
            port: socket.local_addr().unwrap().port(),
            _socket: socket,
        }
    }
}
