# Direct teaching against the peers, on splits that chose no setting: `fairteach run frontier`.
seeds: [100, 101, 102, 103, 104, 105, 106, 107, 108, 109]
frontier: {tuned_mix: false}
