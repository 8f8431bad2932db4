"""paddledet 2.6.0: Trainer train, resume and evaluate of tiny detectors on two 64-pixel images.

The wheel has no configs; these are ours. Its export and its R-CNNs fail on Paddle 3.3.1.
"""

import copy
import json
import logging
import re
import sys
from pathlib import Path

import cv2
import numpy as np
from stages import fix, load, seed, stage

seed()
images, boxes = [], []
for i in range(2):
    cv2.imwrite(f"{i}.png", np.random.randint(0, 255, (64, 64, 3), "uint8"))
    images.append({"id": i + 1, "file_name": f"{i}.png", "width": 64, "height": 64})
    for j in range(2):
        x, y, w, h = [float(v) for v in np.random.uniform([2, 2, 20, 20], [25, 25, 36, 36])]
        boxes.append(
            {
                "id": len(boxes) + 1,
                "image_id": i + 1,
                "category_id": j + 1,
                "bbox": [x, y, w, h],
                "area": w * h,
                "iscrowd": 0,
            }
        )
categories = [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}]
Path("a.json").write_text(
    json.dumps({"info": {}, "images": images, "annotations": boxes, "categories": categories})
)

BASE = """
{use_gpu: false, use_npu: false, use_mlu: false, metric: COCO, num_classes: 2, epoch: 2, worker_num: 0, log_iter: 1, snapshot_epoch: 1, save_dir: output, eval_size: [64, 64], use_ema: true, ema_decay: 0.9,
 TrainDataset: !COCODataSet {image_dir: ., anno_path: a.json, dataset_dir: ., data_fields: [image, gt_bbox, gt_class, is_crowd]},
 EvalDataset: !COCODataSet {image_dir: ., anno_path: a.json, dataset_dir: .},
 TestDataset: !ImageFolder {anno_path: a.json, dataset_dir: .},
 LearningRate: {base_lr: 0.0001, schedulers: [!CosineDecay {max_epochs: 4}, !LinearWarmup {start_factor: 0.5, steps: 1}]},
 OptimizerBuilder: {clip_grad_by_norm: 35, optimizer: {type: Momentum, momentum: 0.9}, regularizer: {type: L2, factor: 0.0005}},
 TrainReader: {sample_transforms: [Decode: {}], batch_transforms: [BEFORE NormalizeImage: {mean: [0.5, 0.5, 0.5], std: [0.25, 0.25, 0.25]}, Permute: {}, AFTER], batch_size: 2, collate_batch: COLLATE},
 EvalReader: {sample_transforms: &plain [Decode: {}, Resize: {target_size: [64, 64], keep_ratio: false}, NormalizeImage: {mean: [0.5, 0.5, 0.5], std: [0.25, 0.25, 0.25]}, Permute: {}], batch_transforms: [EVAL], batch_size: 1},
 TestReader: {inputs_def: {image_shape: [3, 64, 64]}, sample_transforms: *plain, batch_size: 1},
 LCNet: {scale: 0.25, feature_maps: [3, 4, 5]},
 MODEL}
"""
NMS = "{name: MultiClassNMS, nms_top_k: 20, keep_top_k: 5, score_threshold: 0.001, nms_threshold: 0.6}"
ANCHORS = "anchors: [[8, 8], [16, 16], [32, 32]], anchor_masks: [[2], [1], [0]]"
MODELS = {
    "picodet": {
        "AFTER": "PadGT: {}, WideLabels: {}",
        "MODEL": f"""architecture: PicoDet, PicoDet: {{backbone: LCNet, neck: LCPAN, head: PicoHeadV2}}, LCPAN: {{out_channels: 16, num_features: 3}},
        PicoHeadV2: {{conv_feat: {{name: PicoFeat, feat_in: 16, feat_out: 16, num_convs: 1, num_fpn_stride: 3, share_cls_reg: true, use_se: true}}, fpn_stride: [8, 16, 32], feat_in_chan: 16,
        reg_max: 7, cell_offset: 0.5, static_assigner_epoch: 1, static_assigner: {{name: ATSSAssigner, topk: 3}}, assigner: {{name: TaskAlignedAssigner, topk: 3}},
        loss_class: {{name: VarifocalLoss, use_sigmoid: false}}, loss_dfl: {{name: DistributionFocalLoss}}, loss_bbox: {{name: GIoULoss}}, nms: {NMS}}}""",
    },
    "ppyoloe": {
        "AFTER": "PadGT: {}, WideLabels: {}",
        "MODEL": f"""architecture: YOLOv3, norm_type: sync_bn, YOLOv3: {{backbone: CSPResNet, neck: CustomCSPPAN, yolo_head: PPYOLOEHead, post_process: null}}, depth_mult: 0.1, width_mult: 0.125,
        CSPResNet: {{return_idx: [1, 2, 3], use_large_stem: true, use_alpha: true}}, CustomCSPPAN: {{out_channels: [768, 384, 192], act: swish, spp: true}},
        PPYOLOEHead: {{reg_max: 3, static_assigner_epoch: 1, static_assigner: {{name: ATSSAssigner, topk: 3}}, assigner: {{name: TaskAlignedAssigner, topk: 3}}, nms: {NMS}}}""",
    },
    "ppyolo": {
        "BEFORE": "WideLabels: {}, NormalizeBox: {}, PadBox: {num_max_boxes: 4}, BboxXYXY2XYWH: {},",
        "AFTER": f"Gt2YoloTarget: {{{ANCHORS}, downsample_ratios: [32, 16, 8]}}",
        "MODEL": f"""architecture: YOLOv3, YOLOv3: {{backbone: LCNet, neck: PPYOLOTinyFPN, yolo_head: YOLOv3Head, post_process: BBoxPostProcess}}, PPYOLOTinyFPN: {{detection_block_channels: [16, 16, 16], spp: true}},
        YOLOv3Head: {{{ANCHORS}, loss: YOLOv3Loss}}, YOLOv3Loss: {{iou_loss: IouLoss}}, BBoxPostProcess: {{decode: {{name: YOLOBox}}, nms: {{name: MatrixNMS, keep_top_k: 5, score_threshold: 0.001, post_threshold: 0.001, background_label: -1}}}}""",
    },
    "detr": {
        "COLLATE": "false",
        "BEFORE": "NormalizeBox: {}, BboxXYXY2XYWH: {},",
        "AFTER": "PadMaskBatch: {return_pad_mask: true}",
        "EVAL": "PadMaskBatch: {return_pad_mask: true}",
        "MODEL": """architecture: DETR, hidden_dim: 16, DETR: {backbone: LCNet, transformer: DETRTransformer, detr_head: DETRHead, post_process: DETRBBoxPostProcess},
        DETRTransformer: {num_queries: 6, nhead: 2, num_encoder_layers: 1, num_decoder_layers: 2, dim_feedforward: 16, dropout: 0.0}, DETRHead: {num_mlp_layers: 2}, DETRLoss: {loss_coeff: {class: 1, bbox: 5, giou: 2, no_object: 0.1}}""",
    },
}


def register_wide_labels():
    """The assigners add labels to int64 indices, which Paddle 3 refuses for int32; YOLO's targets need scores."""
    from ppdet.data.transform.operators import BaseOperator, register_op

    @register_op
    class WideLabels(BaseOperator):
        def apply(self, sample, context=None):
            return sample | {
                "gt_class": sample["gt_class"].astype("int64"),
                "gt_score": np.ones(sample["gt_class"].shape, "f"),
            }

    sys.modules["ppdet.data.transform"].WideLabels = WideLabels


def trainer(name, mode):
    from ppdet.core import workspace
    from ppdet.engine import Trainer

    # The configuration is global: put back what it held before the first model.
    if not BLANK:
        register_wide_labels()
        BLANK.update(
            {
                key: (schema, copy.deepcopy(dict(schema)))
                for key, schema in workspace.global_config.items()
            }
        )
    workspace.global_config.clear()
    for key, (schema, values) in BLANK.items():
        schema.clear()
        schema.update(copy.deepcopy(values))
        workspace.global_config[key] = schema
    parts = {"BEFORE": "", "AFTER": "", "EVAL": "", "COLLATE": "true"} | MODELS[name]
    Path(f"{name}.yml").write_text(re.sub("|".join(parts), lambda m: parts[m[0]], BASE))
    cfg = workspace.load_config(f"{name}.yml")
    seed()
    made = Trainer(cfg, mode=mode)
    fix(made.model)
    return made


def train(name, resume=None):
    made = trainer(name, "train")
    if resume:
        made.resume_weights(resume)
    lines, handler = [], logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    logging.getLogger("ppdet.engine").addHandler(handler)
    made.train()
    return [float(v) for v in re.findall(r" loss: ([\d.naif]+)", "\n".join(lines))]


def evaluate(name):
    made = trainer(name, "eval")
    made.evaluate()
    rows = made._metrics[0].results["bbox"] or json.loads(Path("bbox.json").read_text())
    return len(rows), float(np.mean([r["score"] for r in rows]))


BLANK = {}
stage("import", load, "ppdet.engine")
for name in MODELS:
    stage(name + " train", train, name)
    if name == "picodet":
        stage(name + " resume", train, name, f"output/{name}/0")
    stage(name + " evaluate", evaluate, name)
