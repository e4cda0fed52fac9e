from helpers import as_json, cli


def test_rules_are_listed_by_family():
    listing = cli("rules", "mps", "slurm").stdout
    assert [line.split()[0] for line in listing.splitlines() if line[:1].strip()] == ["mps", "slurm"]
    assert {rule["family"] for rule in as_json("rules", "mps")["rules"]} == {"mps"}
    assert "did you mean `slurm`" in cli("rules", "slurn").stderr
