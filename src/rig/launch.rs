//! Starts a farm for a measurement, all in this process, and runs any farm to its end.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;

use tokio::task::spawn_local;

use super::open::{device_setups, storage};
use super::{CardFinder, FoundCards, Installed, Purpose, Rig, Wishes, pass_on_news};
use crate::config::{DeviceArgs, GpuArgs, Gpus, Group};
use crate::device::{VariantWatch, stay_awake};
use crate::failure::Failure;
use crate::farm::{
    self, Caches, Control, FarmSetup, GroupSetup, Handle, Policy, Resume, Status, Supervisor,
};
use crate::overclock::Owner;
use crate::stratum::{Client, Pool};

/// All that a measurement's farm is made from.
pub(crate) struct Launch<'a> {
    pub devices: &'a DeviceArgs,
    pub gpu: &'a GpuArgs,
    pub client: Client,
    /// The client's, if it has any.
    pub pools: &'a [Pool],
    /// The function is given the number of devices.
    pub policy: &'a dyn Fn(usize) -> Policy,
    /// The caller must have it `finish`, however the measurement ends.
    pub owner: &'a Owner,
    /// What an earlier process of the same command has found. Its numbers still hold.
    pub earlier: Option<FoundCards>,
}

/// A farm that is ready to run.
pub(crate) struct Started {
    pub supervisor: Supervisor,
    pub farm: Handle,
    pub found: FoundCards,
}

impl Launch<'_> {
    pub async fn start(self) -> Result<Started, Failure> {
        let Launch { devices: args, gpu, client, pools, policy, owner, earlier } = self;
        let folder = args.state.folder();
        let group = Group::main(pools.len());
        let pools = super::pools::describe(&group.name, pools);
        let mut clients =
            vec![GroupSetup { name: group.name.clone(), generation: 0, client, pools }];
        let mut caches = Caches::new(storage(args), args.keep_epochs.into());

        let names = args.devices.as_ref().map(|list| list.0.clone());
        let wishes = Wishes { gpus: Gpus::of_flags(gpu, args), groups: vec![group] };
        let mut rig =
            Rig::new(Purpose::Measuring, names.clone(), wishes, folder.clone(), owner.clone());
        let mut finder = CardFinder::once(&Installed, names.as_deref(), rig.remembered());
        if let Some(earlier) = earlier {
            finder.earlier = FoundCards::remembering(earlier.numbering);
            finder.is_first_look = false;
        }
        let found = with_head_start(&mut clients, &mut caches, finder.find()).await?;
        let orders = rig.take_in(found.clone()).await?.orders();
        let loading = Installed::openers(&found, &orders, args, VariantWatch::default());
        let openers = finder.with_time_limit("loading the compiler", loading).await?;

        let devices = device_setups(&found, &orders, openers, &owner.gates(), &folder);
        let policy = policy(devices.len());
        let setup =
            FarmSetup { groups: clients, devices, caches, policy, resume: Resume::default() };
        let (supervisor, farm) = farm::start(setup)?;
        Ok(Started { supervisor, farm, found })
    }
}

impl Started {
    /// Has a card's offsets stepped down if it gives errors under them, as in mining.
    pub fn watch_for_errors(&self, owner: Owner) {
        let mut farm = self.farm.clone();
        spawn_local(async move {
            while farm.status.changed().await.is_ok() {
                pass_on_news(&farm.snapshot(), &owner);
            }
        });
    }
}

/// Waits for `work`. The driver can take seconds to wake, and the first light cache is built
/// meanwhile.
pub(crate) async fn with_head_start<T>(
    groups: &mut [GroupSetup],
    caches: &mut Caches,
    work: impl Future<Output = T>,
) -> T {
    let head_start = async {
        if let Some(group) = groups.first_mut()
            && let Some(job) = group.client.peek_first_job().await
        {
            caches.current(job.work.epoch);
        }
        pending().await
    };
    tokio::select! {
        output = work => output,
        never = head_start => never,
    }
}

/// Runs a farm until it ends, `interrupt` is ready, or `work` is done. Returns how the farm ended,
/// and the output of `work` if it was done.
pub(crate) async fn run_until<End, T>(
    farm: impl Future<Output = End>,
    handle: &Handle,
    interrupt: impl Future<Output = ()>,
    work: impl Future<Output = T>,
) -> (End, Option<T>) {
    let mut farm = pin!(farm);
    let output = tokio::select! {
        end = &mut farm => return (end, None),
        () = interrupt => None,
        output = work => Some(output),
        never = keep_machine_awake(handle.clone()) => never,
    };
    // Together, since the queue of controls may be full until the farm reads it.
    let (end, _) = tokio::join!(farm, handle.controls.send(Control::Stop));
    (end, output)
}

/// Lets the machine sleep only while the user has paused every card. A rig that slept through a
/// pool's outage or a restart would never mine again.
async fn keep_machine_awake<Never>(mut farm: Handle) -> Never {
    let is_paused = |status: &Arc<Status>| {
        !status.devices.is_empty() && status.devices.iter().all(|device| device.paused_by_user)
    };
    for is_wanted in [true, false].into_iter().cycle() {
        stay_awake(is_wanted);
        if farm.status.wait_for(|status| is_paused(status) == is_wanted).await.is_err() {
            break;
        }
    }
    pending().await
}
