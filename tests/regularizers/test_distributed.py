from processes import torchrun


def test_two_processes_give_the_gradients_of_one():
    assert torchrun("-m", "regularizers.two_processes").count("gradients agree") == 2
