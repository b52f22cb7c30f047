//! Mines one share for a pool, on the CPU. To have a pool to try it with:
//! `warpick pool -a kawpow --height 1 --difficulty 20`

use std::error::Error;
use std::sync::Arc;

use warpick::stratum::{Client, Event, Pool};
use warpick::{Job, LightCache, Share};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::args().nth(1).ok_or("give a KawPow pool's URL, such as 127.0.0.1:3333")?;
    let pool = Pool::new(&url, "kawpow".parse()?)?.login("WALLET", "x");
    let mut client = Client::start(vec![pool]);

    while let Some(event) = client.next_event().await {
        match event {
            Event::Job(job) => {
                let share = find_share(&job)?;
                let is_queued = client.submit(share);
                if !is_queued {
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

/// A real miner would keep the cache, and hash on another thread.
fn find_share(job: &Arc<Job>) -> Result<Share, Box<dyn Error>> {
    let work = job.work();
    let cache = LightCache::new(work.epoch())?;
    for nonce in job.nonces() {
        let hashes = work.hash(&cache, nonce);
        if let Some(share) = Share::new(job.clone(), nonce, hashes) {
            return Ok(share);
        }
    }
    Err("no nonce wins".into())
}
