//! Mines one share for a pool, on the CPU. To have a pool to try it with:
//! `warpick pool -a kawpow --height 1 --difficulty 20`

use warpick::stratum::{Client, Event, Pool};
use warpick::{LightCache, Share};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::args().nth(1).ok_or("give a KawPow pool's URL, such as 127.0.0.1:3333")?;
    let mut client = Client::start(vec![Pool::new(&url, "kawpow".parse()?)?.login("WALLET", "x")]);

    while let Some(event) = client.next_event().await {
        match event {
            Event::Job(job) => {
                // A real miner would keep the cache, and hash on another thread.
                let (work, cache) = (job.work(), LightCache::new(job.work().epoch())?);
                let share = job
                    .nonces()
                    .find_map(|nonce| Share::new(job.clone(), nonce, work.hash(&cache, nonce)));
                if !client.submit(share.ok_or("no nonce wins")?) {
                    break;
                }
            }
            Event::Verdict { share, verdict, .. } => {
                println!("nonce {:016x}: {verdict:?}", share.nonce());
                return Ok(());
            }
            other => println!("{other:?}"),
        }
    }
    Err("the client has stopped".into())
}
