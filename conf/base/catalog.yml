# Every entry is versioned. Those that a later run may read lie under their source's key, so that
# --from-nodes and `prescribe` never pick up another source's.
_output: ${absolute:${runtime_params:output,${globals:output}}}
_source: ${runtime_params:source,${globals:source}}
_key: ${source_key:${_source},${runtime_params:test,${globals:test}}}

_manifest: &manifest
  type: weedsight.datasets.ManifestDataset
  cache: ${_output}/02_intermediate/cache
  versioned: true
_folder: &folder
  type: weedsight.datasets.FolderDataset
  versioned: true
_json: &json
  type: weedsight.datasets.WholeFileDataset
  dataset: {type: json.JSONDataset}
  versioned: true
_page: &page
  type: weedsight.datasets.WholeFileDataset
  dataset:
    type: text.TextDataset
    fs_args: {open_args_load: {encoding: utf-8}, open_args_save: {encoding: utf-8}}
  versioned: true

"{pipeline}.images":
  <<: *manifest
  filepath: ${_output}/02_intermediate/{pipeline}/${_key}/images.parquet
  metadata: {kedro-viz: {layer: intermediate}}

"{pipeline}.split":
  <<: *manifest
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/split.parquet
  metadata: {kedro-viz: {layer: model_input}}

"{pipeline}.data_report":
  <<: *page
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/data_report.html
  metadata: {kedro-viz: {layer: model_input}, announce: Data report}

"{pipeline}.cleaned":
  <<: *manifest
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/cleaned.parquet
  metadata: {kedro-viz: {layer: model_input}}

"{pipeline}.cleaning":
  <<: *json
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/cleaning.json
  metadata: {kedro-viz: {layer: model_input}}

"{pipeline}.plants":
  <<: *manifest
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/plants.parquet
  metadata: {kedro-viz: {layer: model_input}}

"{pipeline}.patches":
  <<: *manifest
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/patches.parquet
  metadata: {kedro-viz: {layer: model_input}}

"{pipeline}.collages":
  <<: *manifest
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/collages.parquet
  metadata: {kedro-viz: {layer: model_input}}

"{pipeline}.restorer":
  <<: *folder
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/restorer
  metadata: {kedro-viz: {layer: model_input}}

"{pipeline}.restoration":
  <<: *json
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/restoration.json
  metadata: {kedro-viz: {layer: model_input}}

"{pipeline}.augmented":
  <<: *manifest
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/augmented.parquet
  metadata: {kedro-viz: {layer: model_input}}

"{pipeline}.augmented_plants":
  <<: *manifest
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/augmented_plants.parquet
  metadata: {kedro-viz: {layer: model_input}}

"{pipeline}.prior":
  <<: *json
  filepath: ${_output}/06_models/{pipeline}/${_key}/prior.json
  metadata: {kedro-viz: {layer: models}}

"{pipeline}.classifier":
  <<: *folder
  filepath: ${_output}/06_models/{pipeline}/${_key}/classifier
  metadata: {kedro-viz: {layer: models}, announce: Classifier}

"{pipeline}.detector":
  <<: *folder
  filepath: ${_output}/06_models/{pipeline}/${_key}/detector
  metadata: {kedro-viz: {layer: models}, announce: Detector}

"{pipeline}.full_model":
  <<: *folder
  filepath: ${_output}/06_models/{pipeline}/${_key}/full_model
  metadata: {kedro-viz: {layer: models}}

"{pipeline}.model":
  <<: *folder
  filepath: ${_output}/06_models/{pipeline}/${_key}/model
  metadata: {kedro-viz: {layer: models}, announce: Model}

"{pipeline}.evaluation":
  <<: *json
  filepath: ${_output}/07_model_output/{pipeline}/${_key}/evaluation.json
  metadata: {kedro-viz: {layer: model_output}}

"{pipeline}.version":
  <<: *json
  filepath: ${_output}/07_model_output/{pipeline}/${_key}/version.json
  metadata: {kedro-viz: {layer: model_output}}

predict.predictions:
  <<: *folder
  filepath: ${_output}/07_model_output/predict/${_key}/predictions
  metadata: {kedro-viz: {layer: model_output}, announce: Predictions}

export.files:
  <<: *folder
  filepath: ${_output}/06_models/export/onnx
  metadata: {kedro-viz: {layer: models}, announce: ONNX}

tiles.tiles:
  <<: *folder
  filepath: ${_output}/03_primary/tiles/${source_key:${_source}}/tiles
  metadata: {kedro-viz: {layer: primary}, announce: Tiles}

map.weed_map:
  <<: *folder
  filepath: ${_output}/07_model_output/map/${source_key:${_source}}/weed_map
  metadata: {kedro-viz: {layer: model_output}, announce: Weed map}

prescribe.prescription:
  <<: *folder
  filepath: ${_output}/07_model_output/prescribe/${source_key:${_source}}/prescription
  metadata: {kedro-viz: {layer: model_output}, announce: Prescription}

"{pipeline}.report":
  <<: *page
  filepath: ${_output}/08_reporting/{pipeline}/report.html
  metadata: {kedro-viz: {layer: reporting}, announce: Report}

"{pipeline}.metrics":
  <<: *json
  filepath: ${_output}/08_reporting/{pipeline}/metrics.json
  metadata: {kedro-viz: {layer: reporting}, announce: Metrics}
