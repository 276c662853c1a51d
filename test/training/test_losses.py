from types import SimpleNamespace

import pytest
import torch

from dualbr_ros.training.losses import boundary_mask, charbonnier, dynamic_mask, error_mask, losses


def test_charbonnier_is_epsilon_at_zero_and_the_absolute_error_far_from_it():
    truth = torch.zeros(4)
    assert charbonnier(truth, truth) == pytest.approx(1e-3)
    assert charbonnier(truth - 0.5, truth) == pytest.approx(0.5, abs=1e-5)


def test_the_dynamic_mask_marks_each_frames_own_outliers():
    flows = torch.zeros(1, 2, 2, 10, 10)
    flows[0, :, 0] = torch.linspace(1, 2, 100).view(10, 10)  # so Q3 + 2·IQR is about 2.75
    flows[0, :, 0, 9, 8:] = torch.tensor([2.6, 2.9])
    flows[0, 1] *= 50
    assert dynamic_mask(flows)[0, :, 0].nonzero().tolist() == [[0, 9, 9], [1, 9, 9]]


def test_the_boundary_mask_is_the_quarter_with_the_strongest_edges():
    truth = 0.01 * torch.rand(1, 1, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    truth[..., 8:] += 0.5
    mask = boundary_mask(truth)
    assert mask.mean() == 0.25
    assert mask[..., 7:9].all()


def test_the_error_mask_needs_the_student_to_be_clearly_worse():
    student = torch.tensor([0.0, 0.105, 0.12, -0.12]).expand(1, 1, 3, 1, 4)
    mask = error_mask(student, torch.full_like(student, 0.1), torch.zeros_like(student))
    assert mask.flatten().tolist() == [0, 0, 1, 1]


def test_distillation_pulls_the_student_to_the_teacher_where_the_masks_say():
    truth, flows = torch.zeros(1, 6, 8, 8), torch.zeros(2, 2, 1, 4, 8, 8, requires_grad=True)
    wrong = truth.clone()
    wrong[..., :4, :] = 0.5  # on a flat image in even motion, only the error mask is set
    student = SimpleNamespace(merged=wrong, flows=tuple(flows[0]))
    teacher = SimpleNamespace(merged=truth, flows=tuple(flows[1] + 3))
    terms = losses(SimpleNamespace(frames=wrong, student=student, teacher=teacher), truth)
    assert [term.item() for term in terms] == pytest.approx([0.2505, 1e-3, 0.5], abs=1e-5)
    assert terms.total(0.1).item() == pytest.approx(0.3015, abs=1e-5)
    terms.distillation.backward()
    assert (flows.grad[0, ..., :4, :] < 0).all()
    assert not flows.grad[0, ..., 4:, :].any()
    assert not flows.grad[1].any()
