import subprocess
import sys

from tests.support.processes import Job


def test_sacred_starts_in_a_checkout_as_a_host_starts_it(tmp_path):
    (tmp_path / "main.py").write_text(
        "import unsr_plugin\n"
        "from sacred import Experiment\n"
        "print(Experiment('pymarl').get_experiment_info()['repositories'])\n"
    )
    git = ["git", "-C", tmp_path, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "main.py"], ["commit", "-m", "Start"]):
        subprocess.run([*git, *words], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert commit in Job([sys.executable, "main.py"], tmp_path).finish().output
