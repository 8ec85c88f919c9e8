"""The bindings that have a stand-in in `torchmend_runtime.ops`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from torchmend.evidence.repo.bindings import Binding


@dataclass(frozen=True)
class Form:
    names: str  # what Python calls it, with spaces between alternatives
    kinds: str  # as in `Signature`
    stand_in: str  # its dotted path below `ops.kernels`
    words: str = ""  # a pattern for `Signature.words`, where the name and the kinds leave a doubt
    kernels: str = ""  # a pattern for `Binding.kernels`, where copies differ behind one signature
    by_call: bool = False  # No other operator has this name and count, so the sources need not be there.


_LAST_PIXEL = r"right-left\+1|xx2-xx1\+1"
_NMS = rf"^(?=.*?(?:{_LAST_PIXEL}))(?=.*?(?:\.sort\(0,false\)|nonzero\(suppressed))"
_AT_LEAST_ONE = r"max\w*\(roi_end_w-roi_start_w,(?:\(\w+\))?1"
_ROUNDED = r"roi_end_w-roi_start_w\+1"
_INCLUSIVE = r"rois\[3\]\+1\)\*spatial_scale"
_FROM_ONE, _FROM_ZERO = r"\(t==\(?d\+1\)", r"\(t==d\)"
_OFF_ORIGIN = r"mag<=1e-3"
_CENTRES_FIRST = r" new_xyz\w* xyz"
_SAMPLE = "furthest_point_sampling farthest_point_sampling"
_SAMPLE_INTO = "furthest_point_sampling_wrapper farthest_point_sampling_wrapper"
_WIDTH_FIRST, _HEIGHT_FIRST = r" kw kh dw dh padw padh ", r" kernel_h kernel_w stride_h stride_w pad_h pad_w "
_PADS = r" down_?y pad_?x0 pad_?x1 pad_?y0 "
_HOUGH, _CENTRED_LINES = r" num_?angles? num_?rho", r"r\+=\(*numrho\)?/2"
_CORRELATION = r" pad_size kernel_size max_displacement stride1 stride2 "


def _deform(step: str) -> str:
    return f"deform_conv_{step} deform_conv_{step}_cuda"


def _modulated(step: str) -> str:
    return f"modulated_deform_conv_{step} modulated_deform_conv_cuda_{step}"


# The first that fits is taken.
FORMS = (
    Form("nms", "TTf", "nms.nms", r" \w*scores? ", _NMS),
    Form("nms", "Tf", "nms.nms_of_rows", "", _NMS),
    Form("ml_nms", "TTTf", "nms.ml_nms", r" scores? labels? ", _NMS),
    Form("roi_align_forward", "TTfiii", "roi.align_forward", "", _AT_LEAST_ONE),
    Form("roi_align_backward", "TTfiiiiiii", "roi.align_backward", "", _AT_LEAST_ONE),
    Form("roi_pool_forward", "TTfii", "roi.pool_forward", "", _ROUNDED),
    Form("roi_pool_backward", "TTTTfiiiiii", "roi.pool_backward", "", _ROUNDED),
    Form("forward forward_v1", "TTiifiT", "roi.align_forward_into", r"^roi_?align", _INCLUSIVE),
    Form("backward backward_v1", "TTiifiT", "roi.align_backward_into", r"^roi_?align", _INCLUSIVE),
    Form("forward", "TTiifTT", "roi.pool_forward_into", r"^roi_?pool", _INCLUSIVE),
    Form("backward", "TTTfT", "roi.pool_backward_into", r"^roi_?pool", _INCLUSIVE),
    *(
        Form(
            f"{way} sigmoid_focalloss_{way}",
            kinds,
            f"focal_loss.{way}{suffix}",
            r"focal.* gamma alpha",
            labels,
        )
        for way, kinds in (("forward", "TTiff"), ("backward", "TTTiff"))
        for suffix, labels in (("", _FROM_ONE), ("_from_zero", _FROM_ZERO))
    ),
    Form("ms_deform_attn_forward", "TTTTTi", "deform_attention.forward", by_call=True),
    Form("ms_deform_attn_backward", "TTTTTTi", "deform_attention.backward", by_call=True),
    Form(_SAMPLE, "Ti", "pointnet.sample_off_origin", "", _OFF_ORIGIN),
    Form(_SAMPLE, "Ti", "pointnet.sample"),
    Form("gather_points group_points", "TT", "pointnet.gather"),
    Form("gather_points_grad group_points_grad", "TTi", "pointnet.gather_grad"),
    Form("ball_query", "TTfi", "pointnet.ball_query", _CENTRES_FIRST),
    Form("three_nn", "TT", "pointnet.three_nn"),
    Form("three_interpolate", "TTT", "pointnet.interpolate"),
    Form("three_interpolate_grad", "TTTi", "pointnet.interpolate_grad"),
    Form(_SAMPLE_INTO, "iiiTTT", "pointnet.sample_off_origin_into", "", _OFF_ORIGIN),
    Form(_SAMPLE_INTO, "iiiTTT", "pointnet.sample_into", by_call=True),
    Form("gather_points_wrapper", "iiiiTTT", "pointnet.gather_into", by_call=True),
    Form("gather_points_grad_wrapper", "iiiiTTT", "pointnet.gather_grad_into", by_call=True),
    Form("group_points_wrapper", "iiiiiTTT", "pointnet.group_into", by_call=True),
    Form("group_points_grad_wrapper", "iiiiiTTT", "pointnet.group_grad_into", by_call=True),
    Form("ball_query_wrapper", "iiifiTTT", "pointnet.ball_query_into", _CENTRES_FIRST, by_call=True),
    Form("three_nn_wrapper", "iiiTTTT", "pointnet.three_nn_into", by_call=True),
    Form("three_interpolate_wrapper", "iiiiTTTT", "pointnet.interpolate_into", by_call=True),
    Form("three_interpolate_grad_wrapper", "iiiiTTTT", "pointnet.interpolate_grad_into", by_call=True),
    Form(_deform("forward"), "T" * 6 + "i" * 11, "deform_conv.forward_into", _WIDTH_FIRST),
    Form(_deform("backward_input"), "T" * 7 + "i" * 11, "deform_conv.backward_input_into", _WIDTH_FIRST),
    Form(
        _deform("backward_parameters"),
        "T" * 6 + "i" * 10 + "fi",
        "deform_conv.backward_weight_into",
        _WIDTH_FIRST,
    ),
    Form(
        _modulated("forward"), "T" * 8 + "i" * 10 + "b", "deform_conv.modulated_forward_into", _HEIGHT_FIRST
    ),
    Form(
        _modulated("backward"),
        "T" * 13 + "i" * 10 + "b",
        "deform_conv.modulated_backward_into",
        _HEIGHT_FIRST,
    ),
    Form("dcn_v2_forward", "T" * 5 + "i" * 9, "deform_conv.modulated_forward", _HEIGHT_FIRST, by_call=True),
    Form("dcn_v2_backward", "T" * 6 + "i" * 9, "deform_conv.modulated_backward", _HEIGHT_FIRST, by_call=True),
    Form("upfirdn2d", "TTiiiiiiii", "stylegan.upfirdn2d_planes", _PADS),
    Form("upfirdn2d", "TTiiiiiiiibf", "stylegan.upfirdn2d", _PADS),
    Form("fused_bias_act", "TTTiiff", "stylegan.fused_bias_act", r" act grad alpha "),
    Form("bias_act", "TTTTTiiifff", "stylegan.bias_act", r" grad dim act alpha "),
    Form("forward", "T" * 5 + "i" * 6, "correlation.forward_into", _CORRELATION),
    Form("backward", "T" * 7 + "i" * 6, "correlation.backward_into", _CORRELATION),
    Form("forward", "TTii", "hough.forward_into", _HOUGH, _CENTRED_LINES),
    Form("backward", "TTTii", "hough.backward_into", _HOUGH, _CENTRED_LINES),
    Form("forward forward_cuda", "T" * 6, "chamfer.forward_into", r"chamfer.* dist1 dist2 idx1 idx2"),
    Form("backward backward_cuda", "T" * 8, "chamfer.backward_into", r"chamfer.*xyz2 grad_?dist1 .* idx2"),
    Form("forward", "TT", "chamfer.forward", r"chamfer", r"return\{dist1,dist2,idx1,idx2\}"),
    Form("backward", "T" * 6, "chamfer.backward", r"chamfer.* idx1 idx2 grad_?dist1 "),
)
BY_CALL = {name: form for form in FORMS if form.by_call for name in form.names.split()}


def _fitting(binding: Binding, name: str) -> Iterator[Form]:
    named = [form for form in FORMS if name in form.names.split()]
    signature = binding.signature(name) if named else None
    for form in named:
        if (
            signature
            and signature.kinds == form.kinds
            and re.search(form.words, signature.words)
            and (not form.kernels or re.search(form.kernels, binding.kernels))
        ):
            yield form


def forms_of(binding: Binding) -> dict[str, Form]:
    """The form of each export that has one."""
    return {name: form for name in binding.exports if (form := next(_fitting(binding, name), None))}
