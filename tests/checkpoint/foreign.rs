//! Safetensors files of other programs restore, but never pass for verified checkpoints.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use fcoll::ErrorKind::{Damaged, Unsupported};
use fcoll::array::{Complex, bf16, f16};
use fcoll::checkpoint::{Checkpoint, Part, Restore, Series};
use fcoll::{Communicator, Grid};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use tempfile::tempdir;

use crate::{assert_error, failure, fixture, indices, on_ranks};

const WHOLE: [u64; 2] = [300, 70];

/// What .ci/foreign_checkpoints.py writes too.
fn foreign_file() -> Vec<u8> {
    let weights: Vec<u8> = (0..300 * 70).flat_map(|index| (index as f32).to_le_bytes()).collect();
    let waves = [1.0_f32, -2.0].map(f32::to_le_bytes);
    let tensors = [
        ("weights", Dtype::F32, vec![300, 70], &weights[..]),
        ("mask", Dtype::BOOL, vec![3], &[1, 0, 1]),
        ("half", Dtype::F16, vec![1], &f16::from_f32(1.5).to_le_bytes()),
        ("brain", Dtype::BF16, vec![], &bf16::from_f32(-3.0).to_le_bytes()),
        ("waves", Dtype::C64, vec![1], waves.as_flattened()),
        ("tiny", Dtype::F8_E4M3, vec![1], &[0x38]),
        ("nothing", Dtype::I64, vec![0, 2], &[]),
    ];
    let views = tensors.map(|(name, dtype, shape, data)| (name, TensorView::new(dtype, shape, data).unwrap()));
    let metadata = HashMap::from([("format".into(), "pt".into()), ("rate".into(), "0.5".into())]);
    safetensors::serialize(views, Some(metadata)).unwrap()
}

fn check_restores(path: &Path) {
    let error = failure(3, |comm| {
        let mut checkpoint = Checkpoint::open(comm, path)?;
        let block = Grid::balanced(3, 2).block(comm.rank(), &WHOLE);
        let mut weights = vec![0.0_f32; block.elements() as usize];
        checkpoint.restore(Restore::new().array("weights", &Part::block(&WHOLE, &block), &mut weights)).unwrap();
        assert!(weights.into_iter().eq(indices(&WHOLE, &block).into_iter().map(|index| index as f32)));
        assert_eq!(checkpoint.read::<bool>("mask"), Ok(vec![true, false, true]));
        assert_eq!(checkpoint.read::<f16>("half"), Ok(vec![f16::from_f32(1.5)]));
        assert_eq!(checkpoint.read::<bf16>("brain"), Ok(vec![bf16::from_f32(-3.0)]));
        assert_eq!(checkpoint.read::<Complex<f32>>("waves"), Ok(vec![Complex::new(1.0, -2.0)]));
        assert_eq!(checkpoint.read::<u8>("tiny"), Ok(vec![0x38]));
        assert!(checkpoint.restore(Restore::new().whole("tiny", &mut Vec::<f32>::new()).converting()).is_err());
        assert_eq!(checkpoint.read::<i64>("nothing"), Ok(vec![]));
        assert_eq!((checkpoint.metadata("format"), checkpoint.metadata("rate")), (Ok("pt".to_owned()), Ok(0.5)));
        assert!(!checkpoint.has_checksums());
        checkpoint.verify()
    });
    assert_error(&error, Unsupported, &["has no checksums"]);
}

fn refusal(path: &Path) -> fcoll::Error {
    Checkpoint::open(&Communicator::solo(), path).unwrap_err()
}

#[test]
fn a_file_of_the_rust_crate_restores_unless_it_is_cut_short() {
    let directory = tempdir().unwrap();
    let (path, bytes) = (directory.path().join("model.safetensors"), foreign_file());
    fs::write(&path, &bytes).unwrap();
    check_restores(&path);
    for len in [9, 100, bytes.len() - 1] {
        fs::write(&path, &bytes[..len]).unwrap();
        assert_eq!(refusal(&path).kind(), Damaged);
    }
}

#[test]
#[ignore = "needs Python's safetensors; .ci/checkpoint.sh runs it"]
fn files_of_the_python_package_restore_and_resaved_checkpoints_do_not() {
    let directory = std::path::PathBuf::from(std::env::var_os("FOREIGN_CHECKPOINTS").unwrap());
    check_restores(&directory.join("model.safetensors"));
    assert_error(&refusal(&directory.join("resaved.safetensors")), Damaged, &["has lost the checksum"]);
}

#[test]
fn a_checkpoint_that_lost_its_checksums_is_damaged() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("copy");
    let original = fs::read(fixture::path()).unwrap();
    let metadata = SafeTensors::read_metadata(&original).unwrap().1.metadata().clone().unwrap();
    let tensors = SafeTensors::deserialize(&original).unwrap().tensors();
    let users_tensors = tensors.iter().filter(|(name, _)| !name.starts_with("fcoll.")).cloned();
    let without_header_checksum = metadata.into_iter().filter(|(key, _)| key != "fcoll.header_crc32c").collect();
    for copy in [
        safetensors::serialize(tensors.clone(), None),
        safetensors::serialize(users_tensors, Some(without_header_checksum)),
    ] {
        fs::write(&path, copy.unwrap()).unwrap();
        assert_error(&refusal(&path), Damaged, &["has lost the checksum"]);
    }
}

#[test]
fn a_series_never_resumes_from_a_file_that_it_cannot_verify() {
    let directory = tempdir().unwrap();
    let path = on_ranks(1, |comm| Ok(Series::open(comm, &directory)?.path_of(0))).remove(0);
    fs::write(path, foreign_file()).unwrap();
    let error = failure(2, |comm| Series::open(comm, &directory)?.latest(|_| Ok(())));
    assert_error(&error, Damaged, &["lacks the checksums"]);
}
