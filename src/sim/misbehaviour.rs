//! The ways in which the built-in pool can be made to fail, or to speak as some real servers do.

/// One way to misbehave. It holds for every connection, old and new, until it is changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Misbehaviour {
    /// Reject every share
    RejectShares,
    /// Never answer a share
    IgnoreShares,
    /// Close the connection when a share comes
    CutShares,
    /// Give every login the same old job, and call its shares stale
    Freeze,
    /// Send jobs that fit no algorithm
    WrongCoin,
    /// Send jobs of epoch 1000, whose DAG is too big for many cards
    HugeDag,
    /// Send no jobs, and answer requests for work with an error
    NoWork,
    /// Tell each miner to reconnect in 60 s
    Redirect,
    /// Accept connections, and say nothing
    Silence,
    /// Accept connections, and close them
    HangUp,
    /// Close old connections, and answer logins with an internal error
    Busy,
    /// Accept shares with {"status":"OK"}, as Zano pools do
    StatusOk,
    /// Answer eth_getWork under id 0
    IdZero,
    /// Give eth-proxy work only when asked
    NoPush,
    /// Send the first job ahead of the nonce prefix and the difficulty
    JobFirst,
    /// Give KawPow jobs the seed of the epoch before
    OldSeed,
}

impl Misbehaviour {
    /// Whether no share can be valid, because the jobs are dead or were never sound.
    pub(super) fn kills_jobs(self) -> bool {
        use Misbehaviour::*;
        matches!(self, Freeze | WrongCoin | HugeDag | NoWork)
    }
}
