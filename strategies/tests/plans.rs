//! Plans tile the range, and aggregators are chosen and placed as documented.

use fcoll_strategies::{
    Bid, Direction, Facts, MAX_WINDOW_BYTES, Machine, Plan, Registry, Settings, Strategy, Stripes, TwoPhase, Window,
    Ylib,
};

const MIB: u64 = 1 << 20;

fn interleaved(range: std::ops::Range<u64>) -> Facts {
    let bytes = range.end - range.start;
    Facts {
        direction: Direction::Write,
        range,
        bytes,
        pieces: bytes / 8,
        active_ranks: 2,
        largest_rank_bytes: bytes / 2,
        disjoint: false,
        block_bytes: None,
    }
}

fn one_node(ranks: usize) -> Machine {
    Machine { nodes: vec![0; ranks], cores: 64, local: true, block_bytes: 4096, stripes: None }
}

fn cluster(nodes: usize, ranks_per_node: usize, targets: u32) -> Machine {
    let nodes = (0..nodes * ranks_per_node).map(|rank| rank / ranks_per_node).collect();
    Machine {
        nodes,
        cores: 64,
        local: false,
        block_bytes: 4096,
        stripes: Some(Stripes { bytes: 4 * MIB, count: targets }),
    }
}

fn settings(strategy: &dyn Strategy, values: &[(&str, u64)]) -> Settings {
    let mut settings = Settings::default();
    for parameter in strategy.parameters() {
        let value = values.iter().find(|(name, _)| *name == parameter.name).map(|&(_, value)| value);
        settings.set(strategy.name(), parameter, value);
    }
    settings
}

fn windows(plan: &dyn Plan, facts: &Facts) -> Vec<Window> {
    let next = |window: &Window| (window.range.end < facts.range.end).then(|| plan.window_at(window.range.end));
    std::iter::successors(Some(plan.window_at(facts.range.start)), next).collect()
}

fn assert_well_formed(plan: &dyn Plan, facts: &Facts) {
    let all = windows(plan, facts);
    assert!(all[0].range.contains(&facts.range.start));
    assert!(all.windows(2).all(|pair| pair[0].range.end == pair[1].range.start));
    let block = facts.block_bytes.unwrap_or(1);
    for window in &all {
        assert!(window.range.start % block == 0 && window.range.end % block == 0, "{window:?} splits a block");
        assert!(window.range.end - window.range.start <= MAX_WINDOW_BYTES);
        assert_eq!(&plan.window_at(window.range.end - 1), window);
    }
    for aggregator in 0..plan.aggregators().len() {
        let own: Vec<_> = all.iter().filter(|window| window.aggregator == aggregator).cloned().collect();
        let next = |window: &Window| plan.next_window(aggregator, window.range.end);
        assert_eq!(std::iter::successors(plan.next_window(aggregator, 0), next).collect::<Vec<_>>(), own);
        assert!(own.iter().zip(0..).all(|(window, ordinal)| window.step == ordinal));
    }
    assert!(plan.windows_per_cycle() >= 1);
}

#[test]
fn windows_tile_any_range_for_any_stripe_and_block() {
    for strategy in [&Ylib as &dyn Strategy, &TwoPhase] {
        for stripe in [1, 3, 4096, 47_008, MIB, 2 * MIB + 5, 1 << 40] {
            for block_bytes in [None, Some(1), Some(7), Some(65_536), Some(3 * MIB + 1)] {
                for start in [0, 5, MIB + 1, (1 << 40) - 9, i64::MAX as u64 - 64 * MIB] {
                    for (aggregators, cycle) in [(1, 16 * MIB), (3, 1_000_000), (9, stripe)] {
                        let length = (stripe * 11 + 1).min(12 * MIB);
                        let facts = Facts { block_bytes, ..interleaved(start..start + length) };
                        let values =
                            [("stripe_size", stripe), ("num_io_procs", aggregators), ("cb_buffer_size", cycle)];
                        assert_well_formed(&*strategy.plan(&facts, &one_node(5), &settings(strategy, &values)), &facts);
                    }
                }
            }
        }
    }
}

#[test]
fn an_empty_call_has_no_windows() {
    for strategy in [&Ylib as &dyn Strategy, &TwoPhase] {
        let plan = strategy.plan(&interleaved(100..100), &one_node(4), &Settings::default());
        assert_eq!((plan.aggregators(), plan.next_window(0, 0)), (&[0][..], None));
    }
}

#[test]
fn two_phase_domains_are_contiguous_and_aligned() {
    let facts = interleaved(MIB + 100..9 * MIB);
    let plan = TwoPhase.plan(&facts, &one_node(4), &Settings::default());
    let owners: Vec<_> = windows(&*plan, &facts).iter().map(|window| (window.range.start, window.aggregator)).collect();
    assert_eq!(owners, [1, 2, 3, 4, 5, 6, 7, 8].map(|mib| (mib * MIB, (mib as usize - 1) / 2)));
}

#[test]
fn local_defaults_use_every_rank_up_to_the_cap_and_the_windows() {
    let count =
        |ranks, bytes| Ylib.plan(&interleaved(0..bytes), &one_node(ranks), &Settings::default()).aggregators().len();
    assert_eq!([count(6, 100 * MIB), count(128, 100 * MIB), count(6, 3 * MIB), count(6, 10)], [6, 16, 3, 1]);
}

#[test]
fn striped_defaults_give_each_target_one_writer() {
    let facts = interleaved(3 * MIB..2048 * MIB);
    for (nodes, expected) in [(1000, 64), (10, 32)] {
        let machine = cluster(nodes, 8, 64);
        let plan = Ylib.plan(&facts, &machine, &Settings::default());
        let mut used: Vec<_> = plan.aggregators().iter().map(|&rank| machine.nodes[rank]).collect();
        assert_eq!(used.len(), expected);
        used.sort_unstable();
        used.dedup();
        assert_eq!(used.len(), expected.min(nodes));
        for window in windows(&*plan, &facts) {
            assert_eq!(window.aggregator as u64, window.range.start / (4 * MIB) % 64 % expected as u64);
        }
    }
}

#[test]
fn aggregators_spread_over_uneven_nodes_first() {
    let machine = Machine { nodes: vec![0, 1, 0, 0, 2, 0, 2], ..one_node(0) };
    assert_eq!(machine.spread(3), [0, 1, 4]);
    assert_eq!(machine.spread(5), [0, 1, 4, 3, 6]);
    assert_eq!(machine.spread(99), [0, 1, 4, 2, 6, 3, 5]);
}

#[test]
fn names_and_priorities_steer_the_choice() {
    let (registry, machine, facts) = (Registry::default(), one_node(2), interleaved(0..64 * MIB));
    let choose = |name, facts: &Facts, settings: &Settings| {
        registry.choose(name, facts, &machine, settings).map(|strategy| strategy.name())
    };
    let defaults = Settings::default();
    assert_eq!(choose(Some("individual"), &facts, &defaults), Ok("individual"));
    assert_ne!(choose(None, &facts, &defaults), Ok("individual"));
    assert_eq!(choose(None, &facts, &settings(&TwoPhase, &[("priority", 101)])), Ok("two_phase"));
    assert_eq!(choose(None, &facts, &settings(&Ylib, &[("priority", 0)])), Ok("two_phase"));
    assert!(choose(Some("vulcan"), &facts, &defaults).unwrap_err().contains("`vulcan`"));

    let visited = Facts { block_bytes: Some(4096), disjoint: true, ..facts.clone() };
    assert_ne!(choose(Some("individual"), &visited, &defaults).unwrap(), "individual");

    // No priority makes `individual` bid for ranks that may overlap.
    let individual = registry.find("individual").unwrap();
    let eager = settings(individual, &[("priority", 1000)]);
    assert!(matches!(registry.bids(&facts, &machine, &eager).last(), Some((_, Bid::Decline(_)))));

    let mut all_off = Settings::default();
    registry.iter().for_each(|strategy| all_off.set(strategy.name(), &fcoll_strategies::PRIORITY, Some(0)));
    assert!(choose(None, &facts, &all_off).unwrap_err().contains("ylib: its priority hint is 0"));
}

#[test]
fn a_window_is_a_stripe_or_for_two_phase_a_cycle() {
    let facts = interleaved(0..4096 * MIB);
    let shape = |strategy: &dyn Strategy, values: &[(&str, u64)]| {
        let plan = strategy.plan(&facts, &one_node(2), &settings(strategy, values));
        (plan.window_at(0).range.end / MIB, plan.windows_per_cycle())
    };
    assert_eq!(shape(&Ylib, &[("stripe_size", 8 * MIB), ("blocks_per_cycle", 20)]), (8, 20));
    assert_eq!(shape(&Ylib, &[("stripe_size", 256 * MIB), ("blocks_per_cycle", 2)]), (64, 8));
    assert_eq!(shape(&TwoPhase, &[("cb_buffer_size", 6 * MIB)]), (6, 1));
    assert_eq!(shape(&TwoPhase, &[("cb_buffer_size", 6 * MIB), ("stripe_size", 4 * MIB)]), (4, 1));
    assert_eq!(shape(&TwoPhase, &[("cb_buffer_size", 1024 * MIB)]), (64, 16));
}

#[test]
fn windows_and_domains_keep_to_large_blocks() {
    let machine = Machine { block_bytes: 16 * MIB, stripes: None, ..cluster(3, 2, 1) };
    let facts = interleaved(5 * MIB..500 * MIB);
    for strategy in [&Ylib as &dyn Strategy, &TwoPhase] {
        let plan = strategy.plan(&facts, &machine, &Settings::default());
        assert!(windows(&*plan, &facts).iter().all(|window| window.range.start % (16 * MIB) == 0));
    }
}

#[test]
fn few_stripes_limit_the_writers_with_a_reason_but_not_the_readers() {
    let machine = cluster(16, 4, 1);
    let write = interleaved(0..1024 * MIB);
    let plan = Ylib.plan(&write, &machine, &Settings::default());
    assert_eq!(plan.aggregators().len(), 1);
    assert!(plan.aggregator_reason().unwrap().contains("striping_factor"));

    let read = Facts { direction: Direction::Read, ..write };
    assert_eq!(Ylib.plan(&read, &machine, &Settings::default()).aggregators().len(), 16);
}
