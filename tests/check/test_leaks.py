# SPDX-License-Identifier: MIT
"""Memory that a framework or a model keeps is no leak of the program's."""

KEEP_FOR_EVER = "import ctypes; ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))"


def kinds(done):
    assert done.returncode == 0, done.stderr
    assert done.report["processes"]
    return [finding["kind"] for finding in done.report["findings"]]


def test_paddles_tensors(check, script, paddle_environment):
    source = f"""\
        import paddle
        paddle.set_device("vaccel")
        kept = paddle.ones([64]).exp()
        {KEEP_FOR_EVER}
    """
    assert kinds(check(*script(source), env=paddle_environment)) == []


def test_a_qpc_may_outlive_its_context(check, script, small_models):
    source = f"""\
        import qaicrt
        kept = qaicrt.Qpc({str(small_models / "lookup")!r})
        context = qaicrt.Context([0])
        inferences = qaicrt.InferenceSet(context, kept, 0, 1, 1)
        del inferences, context
    """
    assert kinds(check(*script(source))) == []


def test_a_qpc_may_outlive_its_context_in_cpp(check, qaic_program, small_models):
    program = qaic_program("""
        #include <QAicApi.hpp>
        int main(int, char **argv) {
            auto qpc = qaic::rt::Qpc::Factory(argv[1]);
            auto context = qaic::rt::Context::Factory(nullptr, { 0 });
            auto inferences = qaic::rt::InferenceSet::Factory(context, qpc, 0, 1, 1);
        }
    """)
    assert kinds(check(program, small_models / "lookup")) == []


def test_a_model_that_is_never_closed_still_leaks(check, script, small_models):
    source = f"""\
        kept = rt.Model.compiled({str(small_models / "lookup")!r})
        rt.Plan(kept)
        {KEEP_FOR_EVER}
    """
    assert kinds(check(*script(source))) == ["leak"]
