//! The state of the compression libraries, which takes longer to set up than a small chunk takes to compress.

use std::cell::RefCell;

use structured_zstd::decoding::{ContentChecksum, FrameDecoder};
use structured_zstd::encoding::{CompressionLevel, CompressionParameters, FrameCompressor, LiteralCompressionMode};

thread_local! {
    /// It cannot move between threads, as a workspace does with a background write.
    static ZSTD_ENCODER: RefCell<Box<FrameCompressor>> =
        RefCell::new(Box::new(FrameCompressor::new(CompressionLevel::Fastest)));
}

#[derive(Default)]
pub(super) struct Contexts {
    zstd_decoder: Option<Box<FrameDecoder>>,
    zstd_frame: Vec<u8>,
}

/// How hard zstd works on some bytes.
#[derive(Clone, Copy)]
pub(super) enum Effort {
    /// As zstd defines this level.
    Level(i32),
    /// It hardly looks for repeats, and gives frequent bytes short codes.
    EntropyOnly,
}

/// A level at which zstd tries for a repeat only about once in this many bytes.
const SKIPPING_LEVEL: i32 = -4096;

impl Contexts {
    /// One zstd frame that holds `bytes`.
    pub fn zstd_frame(&mut self, bytes: &[u8], effort: Effort, with_checksum: bool) -> &[u8] {
        let parameters = match effort {
            Effort::Level(level) => CompressionParameters::builder(CompressionLevel::from_level(level)),
            Effort::EntropyOnly => CompressionParameters::builder(CompressionLevel::from_level(SKIPPING_LEVEL))
                .literal_compression(LiteralCompressionMode::Enable),
        };
        ZSTD_ENCODER.with_borrow_mut(|encoder| {
            encoder.set_parameters(&parameters.build().expect("no parameter with bounds is set"));
            encoder.set_content_checksum(with_checksum);
            encoder.compress_independent_frame_into(bytes, &mut self.zstd_frame);
        });
        &self.zstd_frame
    }

    pub fn zstd_decoder(&mut self) -> &mut FrameDecoder {
        self.zstd_decoder.get_or_insert_with(|| {
            let mut decoder = Box::new(FrameDecoder::new());
            decoder.set_content_checksum(ContentChecksum::Verify);
            decoder
        })
    }
}
