//! One address, behind which a test can change the pool.
//!
//! A port that one pool has freed may be taken by another test before the next pool binds it. The
//! relay holds its port for as long as the tests run.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct Relay {
    pub address: String,
    target: Arc<Mutex<Option<String>>>,
}

impl Relay {
    /// It hangs up on everyone until it has a target.
    pub fn new() -> Relay {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let relay = Relay { address, target: Arc::default() };
        let target = relay.target.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(address) = target.lock().unwrap().clone() else { continue };
                let _ = join(client, &address);
            }
        });
        relay
    }

    /// The connections that are open stay with their pool until that ends.
    pub fn lead_to(&self, address: &str) {
        *self.target.lock().unwrap() = Some(address.into());
    }
}

fn join(client: TcpStream, address: &str) -> io::Result<()> {
    let server = TcpStream::connect(address)?;
    pass_on(client.try_clone()?, server.try_clone()?);
    pass_on(server, client);
    Ok(())
}

fn pass_on(mut from: TcpStream, mut to: TcpStream) {
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    });
}
