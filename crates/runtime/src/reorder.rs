//! Puts the results of chunks back in the chunks' order.
//!
//! A worker deposits its result and goes on. If that is the next one due, the worker first feeds
//! it to the consumer, along with all that were waiting behind it. So no thread is set apart for
//! consuming, and a worker sleeps only when the buffer is full. It is then woken alone.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::Thread;
use std::time::{Duration, Instant};

use mapjoin_scan::Buffer;
use mapjoin_types::Result;

use crate::cancellation::{Cancellation, Pass};
use crate::panics::catching;

/// What a deposit counts for beyond its content, so that empty ones cannot pile up without end.
const DEPOSIT_BYTES: usize = 1 << 10;

/// Some or all of one chunk's result. Once consumed, it is cleared and used again.
pub trait Part: Default + Send {
    /// The memory that it holds.
    fn bytes(&self) -> usize;
    fn clear(&mut self);
}

impl Part for () {
    fn bytes(&self) -> usize {
        0
    }

    fn clear(&mut self) {}
}

impl Part for Buffer {
    fn bytes(&self) -> usize {
        self.len()
    }

    fn clear(&mut self) {
        Buffer::clear(self);
    }
}

/// Whether a part is the last of its chunk. Every chunk must have one that is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    WithinChunk,
    EndOfChunk,
}

/// Where a part belongs. A plain chunk number converts into one.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    /// Its place in the order, which counts from 0 without gaps.
    pub sequence: u64,
    /// The chunk that it came from, which decides whether it is still wanted.
    pub chunk: u64,
}

impl Position {
    /// In an order that starts at `first_chunk`.
    pub fn counting_from(first_chunk: u64, chunk: u64) -> Self {
        let sequence = chunk - first_chunk;
        Self { sequence, chunk }
    }
}

impl From<u64> for Position {
    fn from(chunk: u64) -> Self {
        Self::counting_from(0, chunk)
    }
}

/// A turn usually comes sooner than a parked worker could be woken. Workers that park for it also
/// fall into step, and then park for every chunk.
const SHORT_WAIT: Duration = Duration::from_micros(100);

/// Feeds parts `P` to a consumer with the state `S`, one at a time and in order.
pub struct ReorderBuffer<'a, S, P = ()> {
    state: Mutex<S>,
    queue: Mutex<Queue<P>>,
    cancellation: &'a Cancellation,
}

/// A deposit's sequence number, and then its rank by arrival.
type Key = (u64, u64);

/// The parts that wait to be consumed, and the workers that wait on them.
struct Queue<P> {
    /// The sequence number that is due.
    next: u64,
    is_consuming: bool,
    deposits: BTreeMap<Key, Deposit<P>>,
    arrivals: u64,
    bytes: usize,
    capacity: usize,
    /// The pass that made the deposits.
    pass: Option<u64>,
    spare_parts: Vec<P>,
    sleepers: Vec<Sleeper>,
}

/// A part in the queue.
struct Deposit<P> {
    part: P,
    bytes: usize,
    chunk: u64,
    boundary: Boundary,
}

/// A worker that is parked until something has come.
struct Sleeper {
    thread: Thread,
    awaited: Awaited,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Awaited {
    /// That everything before this sequence number is consumed.
    Turn(u64),
    /// That the buffer has room again, or that this deposit has left it.
    Room(Key),
}

impl<'a, S, P: Part> ReorderBuffer<'a, S, P> {
    /// It holds at most `capacity` bytes, and one more part for each worker that it puts to sleep.
    pub fn new(state: S, capacity: usize, cancellation: &'a Cancellation) -> Self {
        let queue = Queue {
            next: 0,
            is_consuming: false,
            deposits: BTreeMap::new(),
            arrivals: 0,
            bytes: 0,
            capacity,
            pass: None,
            spare_parts: Vec::new(),
            sleepers: Vec::new(),
        };
        Self {
            state: state.into(),
            queue: queue.into(),
            cancellation,
        }
    }

    /// Takes `part`, and leaves an empty one in its place. `consume` is called for whichever parts
    /// are due, those of other workers included. If it fails, that fails the part's chunk.
    pub fn push(
        &self,
        position: impl Into<Position>,
        part: &mut P,
        boundary: Boundary,
        mut consume: impl FnMut(&mut S, &mut P) -> Result<()>,
    ) -> Result<()> {
        let consume = |state: &mut S, part: &mut P| consume(state, part).map(|()| None);
        self.push_with_jobs(position, part, boundary, consume, |(), _, _| Ok(()))
    }

    /// Like [`Self::push`], for a consumer that decides in order what can then be done in parallel.
    /// If `consume` returns a job, `run` gets that job, its part and its chunk, and other workers
    /// consume meanwhile.
    pub fn push_with_jobs<J>(
        &self,
        position: impl Into<Position>,
        part: &mut P,
        boundary: Boundary,
        mut consume: impl FnMut(&mut S, &mut P) -> Result<Option<J>>,
        mut run: impl FnMut(J, &mut P, u64) -> Result<()>,
    ) -> Result<()> {
        let position = position.into();
        let mut queue = self.lock_queue();
        let own_key = queue.deposit(position, std::mem::take(part), boundary);
        let mut own_part = None;
        loop {
            if let Some((key, mut deposit)) = queue.take_due(self.cancellation) {
                drop(queue);
                let outcome = catching(|| self.consume(&mut deposit, &mut consume, &mut run));
                if let Err(error) = outcome {
                    self.cancellation.fail(deposit.chunk, error);
                }
                deposit.part.clear();
                queue = self.lock_queue();
                if key == own_key {
                    // This one is still in the worker's cache.
                    own_part = Some(deposit.part);
                } else {
                    queue.spare_parts.push(deposit.part);
                }
            } else if queue.has_come(Awaited::Room(own_key)) {
                break;
            } else {
                queue = self.sleep(queue, Awaited::Room(own_key), position.chunk)?;
            }
        }
        if let Some(empty) = own_part.or_else(|| queue.spare_parts.pop()) {
            *part = empty;
        }
        self.cancellation.check_unfailed(position.chunk)
    }

    /// Consumes a deposit that was taken as due. If that fails, no other ever becomes due.
    fn consume<J>(
        &self,
        deposit: &mut Deposit<P>,
        consume: &mut impl FnMut(&mut S, &mut P) -> Result<Option<J>>,
        run: &mut impl FnMut(J, &mut P, u64) -> Result<()>,
    ) -> Result<()> {
        let job = consume(&mut self.state(), &mut deposit.part)?;
        let mut queue = self.lock_queue();
        queue.is_consuming = false;
        queue.bytes -= deposit.bytes;
        queue.next += u64::from(deposit.boundary == Boundary::EndOfChunk);
        queue.wake_ready();
        let Some(job) = job else {
            return Ok(());
        };
        queue.wake_successor();
        drop(queue);
        run(job, &mut deposit.part, deposit.chunk)
    }

    /// Waits until all that comes before `position` is consumed, and lends the state. This is for a
    /// chunk that cannot go on without knowing something of the earlier ones. It stays the chunk's
    /// turn until the chunk ends.
    pub fn wait_for_turn(&self, position: impl Into<Position>) -> Result<MutexGuard<'_, S>> {
        let position = position.into();
        let awaited = Awaited::Turn(position.sequence);
        let mut queue = self.lock_queue();
        let mut since = None;
        while !queue.has_come(awaited) {
            if since.get_or_insert_with(Instant::now).elapsed() < SHORT_WAIT {
                drop(queue);
                std::thread::yield_now();
                queue = self.lock_queue();
            } else {
                queue = self.sleep(queue, awaited, position.chunk)?;
            }
        }
        drop(queue);
        self.cancellation.check(position.chunk)?;
        Ok(self.state())
    }

    /// The state, for when no worker is running.
    pub fn state(&self) -> MutexGuard<'_, S> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn into_state(self) -> S {
        let state = self.state.into_inner();
        state.unwrap_or_else(PoisonError::into_inner)
    }

    fn lock_queue(&self) -> MutexGuard<'_, Queue<P>> {
        let mut queue = self.queue.lock().unwrap();
        let pass = Pass::with_current(|pass| pass.id);
        if queue.pass != pass {
            // A pass that ended early leaves parts of unwanted chunks, whose numbers are used again.
            queue.pass = pass;
            queue.deposits.clear();
            queue.bytes = 0;
        }
        queue
    }

    /// May return before what is awaited has come.
    fn sleep<'q>(
        &'q self,
        mut queue: MutexGuard<'q, Queue<P>>,
        awaited: Awaited,
        chunk: u64,
    ) -> Result<MutexGuard<'q, Queue<P>>> {
        self.cancellation.check_unfailed(chunk)?;
        let thread = std::thread::current();
        queue.sleepers.push(Sleeper { thread, awaited });
        drop(queue);
        std::thread::park();
        let mut queue = self.lock_queue();
        queue.sleepers.retain(|sleeper| sleeper.awaited != awaited);
        Ok(queue)
    }
}

impl<S> ReorderBuffer<'_, S> {
    /// Ends a chunk in a buffer that only hands out turns. The chunk need not have had its own.
    pub fn end_chunk(&self, position: impl Into<Position>) -> Result<()> {
        self.push(position, &mut (), Boundary::EndOfChunk, |_, ()| Ok(()))
    }
}

impl<'a, S> ReorderBuffer<'a, S> {
    /// A buffer without parts, through which each chunk hands `state` to the next.
    pub fn for_turns(state: S, cancellation: &'a Cancellation) -> Self {
        Self::new(state, 1024 * DEPOSIT_BYTES, cancellation)
    }
}

impl<P: Part> Queue<P> {
    fn deposit(&mut self, position: Position, part: P, boundary: Boundary) -> Key {
        let key = (position.sequence, self.arrivals);
        let deposit = Deposit {
            bytes: part.bytes() + DEPOSIT_BYTES,
            part,
            chunk: position.chunk,
            boundary,
        };
        self.arrivals += 1;
        self.bytes += deposit.bytes;
        self.deposits.insert(key, deposit);
        key
    }

    /// The deposit that can be consumed now.
    fn due(&self) -> Option<&Deposit<P>> {
        let (&(sequence, _), deposit) = self.deposits.first_key_value()?;
        (sequence == self.next && !self.is_consuming).then_some(deposit)
    }

    fn take_due(&mut self, cancellation: &Cancellation) -> Option<(Key, Deposit<P>)> {
        cancellation.check(self.due()?.chunk).ok()?;
        self.is_consuming = true;
        self.deposits.pop_first()
    }

    fn has_come(&self, awaited: Awaited) -> bool {
        match awaited {
            Awaited::Turn(sequence) => {
                sequence == self.next && !self.is_consuming && self.due().is_none()
            }
            Awaited::Room(key) => self.bytes <= self.capacity || !self.deposits.contains_key(&key),
        }
    }

    /// Wakes the worker whose turn it is, those whose deposits have left, and one more if there is
    /// room: each consumed part makes room for about one other.
    fn wake_ready(&mut self) {
        let mut has_room = self.bytes <= self.capacity;
        let mut sleepers = std::mem::take(&mut self.sleepers);
        sleepers.retain(|sleeper| {
            let is_ready = match sleeper.awaited {
                Awaited::Room(key) if self.deposits.contains_key(&key) => {
                    std::mem::take(&mut has_room)
                }
                awaited => self.has_come(awaited),
            };
            if is_ready {
                sleeper.thread.unpark();
            }
            !is_ready
        });
        self.sleepers = sleepers;
    }

    /// Wakes a worker to go on consuming, while the last one that did runs a job.
    fn wake_successor(&mut self) {
        if self.due().is_some()
            && let Some(sleeper) = self.sleepers.pop()
        {
            sleeper.thread.unpark();
        }
    }
}

#[cfg(test)]
mod tests {
    use mapjoin_types::Error;

    use super::*;
    use crate::{for_each_task, thread_pool};

    type Collector<'a> = ReorderBuffer<'a, Vec<u8>, Buffer>;

    /// Pushes each chunk's number as two parts of one byte.
    fn push_chunk(buffer: &Collector, chunk: usize, bad_byte: Option<u8>) -> Result<()> {
        for boundary in [Boundary::WithinChunk, Boundary::EndOfChunk] {
            let mut part = Buffer::from(&[chunk as u8][..]);
            buffer.push(chunk as u64, &mut part, boundary, |all, part| {
                if Some(part[0]) == bad_byte {
                    return Err(Error::data("a bad byte"));
                }
                all.extend(&part[..]);
                Ok(())
            })?;
            assert!(part.is_empty());
        }
        Ok(())
    }

    fn twice_each(count: u8) -> Vec<u8> {
        (0..count).flat_map(|byte| [byte, byte]).collect()
    }

    fn on_four_threads(
        cancellation: &Cancellation,
        task: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<()> {
        let pool = thread_pool(4).unwrap();
        pool.install(|| for_each_task(cancellation, 250, || (), |(), chunk| task(chunk)))
    }

    #[test]
    fn early_parts_wait_without_their_worker() {
        let cancellation = Cancellation::default();
        let buffer = Collector::new(Vec::new(), 1 << 20, &cancellation);
        for chunk in [3, 1, 2] {
            push_chunk(&buffer, chunk, None).unwrap();
        }
        assert!(buffer.state().is_empty());
        push_chunk(&buffer, 0, None).unwrap();
        assert_eq!(buffer.into_state(), twice_each(4));
    }

    #[test]
    fn parts_come_out_in_order_at_any_capacity() {
        for capacity in [0, 3 * DEPOSIT_BYTES, 1 << 20] {
            let cancellation = Cancellation::default();
            let buffer = Collector::new(Vec::new(), capacity, &cancellation);
            on_four_threads(&cancellation, |chunk| push_chunk(&buffer, chunk, None)).unwrap();
            assert_eq!(buffer.into_state(), twice_each(250));
        }
    }

    #[test]
    fn a_failure_keeps_all_earlier_parts_and_no_later_one() {
        for capacity in [0, 1 << 20] {
            let cancellation = Cancellation::default();
            let buffer = Collector::new(Vec::new(), capacity, &cancellation);
            let task = |chunk| push_chunk(&buffer, chunk, Some(100));
            let error = on_four_threads(&cancellation, task).unwrap_err();
            assert_eq!(error.to_string(), "a bad byte");
            assert_eq!(buffer.into_state(), twice_each(100));
        }
    }

    #[test]
    fn a_later_pass_takes_over_the_numbers_of_unwanted_chunks() {
        let cancellation = Cancellation::default();
        let buffer = Collector::new(Vec::new(), 1 << 20, &cancellation);
        let first_pass = |(): &mut (), _| {
            push_chunk(&buffer, 1, None)?;
            cancellation.stop_after(0);
            push_chunk(&buffer, 0, None)
        };
        for_each_task(&cancellation, 1, || (), first_pass).unwrap();
        assert_eq!(*buffer.state(), twice_each(1));
        let second_pass = |(): &mut (), _| push_chunk(&buffer, 1, None);
        for_each_task(&cancellation, 1, || (), second_pass).unwrap();
        assert_eq!(buffer.into_state(), twice_each(2));
    }

    #[test]
    fn turns_come_in_order_though_some_chunks_skip_theirs() {
        let cancellation = Cancellation::default();
        let buffer = ReorderBuffer::for_turns(Vec::new(), &cancellation);
        let task = |chunk: usize| {
            if chunk.is_multiple_of(3) {
                buffer.wait_for_turn(chunk as u64)?.push(chunk);
            }
            buffer.end_chunk(chunk as u64)
        };
        on_four_threads(&cancellation, task).unwrap();
        assert!(buffer.into_state().into_iter().eq((0..250).step_by(3)));
    }
}
