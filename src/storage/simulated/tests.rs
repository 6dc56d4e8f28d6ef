//! Without the guard that `SimulatedStorage` puts around them, a client's caches must do the harm that NFS's do.

use super::*;
use crate::storage::{AlignedBuffer, Direction, Transfer};

const NAME: &str = "file";

fn two_clients(contents: &[u8]) -> [SimulatedStorage; 2] {
    let disk = SimulatedStorage::new(0);
    disk.put(NAME, contents).unwrap();
    [disk.new_client(), disk.new_client()]
}

fn open_unguarded(client: &SimulatedStorage) -> SimulatedFile {
    client.open_cached(NAME.as_ref(), OpenMode::UPDATE).unwrap()
}

#[test]
fn a_client_writes_back_whole_pages() {
    let clients = two_clients(b"....");
    let [first, second] = clients.each_ref().map(open_unguarded);
    first.write_at(b"AA", 0).unwrap();
    second.write_at(b"BB", 2).unwrap();
    first.sync().unwrap();
    second.sync().unwrap();
    assert_eq!(clients[0].contents(NAME).unwrap(), b"..BB");
}

#[test]
fn a_client_trusts_its_size_and_its_pages() {
    let clients = two_clients(b"..");
    let [first, second] = clients.each_ref().map(open_unguarded);
    let mut bytes = [0; 4];
    second.read_at(&mut bytes, 0).unwrap();
    first.write_at(b"AAAA", 0).unwrap();
    first.sync().unwrap();
    assert_eq!(second.size().unwrap(), 2);
    assert_eq!(second.read_at(&mut bytes, 0).unwrap(), 2);
    assert_eq!(&bytes, b"..\0\0");
    second.set_size(2).unwrap();
    assert_eq!(clients[0].contents(NAME).unwrap(), b"AAAA");
}

#[test]
fn a_client_trusts_its_names() {
    let [first, second] = two_clients(b"old");
    let failure = |name: &str| second.open_cached(name.as_ref(), OpenMode::READ).err().map(|error| error.kind());
    assert_eq!(failure(NAME), None);
    assert_eq!(failure("new"), Some(io::ErrorKind::NotFound));
    first.remove(NAME.as_ref()).unwrap();
    first.open(NAME.as_ref(), OpenMode::CREATE).unwrap();
    first.open("new".as_ref(), OpenMode::CREATE).unwrap();
    assert_eq!(failure(NAME), Some(io::ErrorKind::StaleNetworkFileHandle));
    assert_eq!(failure("new"), Some(io::ErrorKind::NotFound));
}

/// Like BeeGFS's default client, whose buffers take no notice of a request to bypass them.
struct Buffering(SimulatedFile);

impl crate::storage::shared::ClientFile for Buffering {
    fn bypass_page_cache(&self) -> io::Result<()> {
        Ok(())
    }
    fn size_at_server(&self) -> io::Result<u64> {
        self.0.size_at_server()
    }
    fn flush(&self) -> io::Result<()> {
        self.0.size_at_server().map(drop)
    }
}

impl StorageFile for Buffering {
    fn geometry(&self) -> &Geometry {
        self.0.geometry()
    }
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }
    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.0.set_size(bytes)
    }
    fn sync(&self) -> io::Result<()> {
        self.0.sync()
    }
    fn close(&self) -> io::Result<()> {
        self.0.close()
    }
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.0.write_at(bytes, offset)
    }
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.read_at(bytes, offset)
    }
    fn lock_range(&self, range: std::ops::Range<u64>, exclusive: bool) -> io::Result<()> {
        self.0.lock_range(range, exclusive)
    }
    fn unlock_range(&self, range: std::ops::Range<u64>) -> io::Result<()> {
        self.0.unlock_range(range)
    }
    fn queue(&self, depth: usize) -> io::Result<Box<dyn crate::storage::Queue>> {
        self.0.queue(depth)
    }
}

#[test]
fn buffers_that_cannot_be_bypassed_are_flushed_around_every_transfer() {
    let clients = two_clients(b"..");
    let guarded = |client| keep_coherent(Buffering(open_unguarded(client)), Staleness::Buffers).unwrap();
    let [first, second] = clients.each_ref().map(guarded);
    let queued = |file: &dyn StorageFile, direction, byte| {
        let mut buffer = AlignedBuffer::zeroed(1);
        buffer[0] = byte;
        let mut queue = file.queue(1).unwrap();
        queue.start(Transfer { direction, direct: false, buffer, range: 0..1, offset: 1, token: 0 });
        let (transfer, moved_bytes) = queue.reap(Some(std::time::Duration::from_secs(60))).unwrap();
        assert_eq!(moved_bytes.unwrap(), 1);
        transfer.bytes()[0]
    };
    for letter in *b"AB" {
        let mut read = [0];
        first.write_at(&[letter], 0).unwrap();
        second.read_at(&mut read, 0).unwrap();
        assert_eq!(read, [letter]);
        queued(&*first, Direction::Write, letter);
        assert_eq!(queued(&*second, Direction::Read, 0), letter);
    }
}
