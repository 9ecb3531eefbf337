# Every result is versioned. Those that a later run may read lie under their source's key, so that
# --from-nodes and `prescribe` never pick up another source's.
_output: ${absolute:${parameter:output}}
_source: ${absolute:${parameter:source}}
_key: ${source_key:${_source},${parameter:test}}

_input: &input
  output: ${_output}
  metadata: {kedro-viz: {layer: Inputs}}
_images: &images
  <<: *input
  type: weedsight.datasets.SourceDataset
  seed: ${parameter:seed}
_versions: &versions
  type: weedsight.datasets.ModelVersionDataset
  output: ${_output}
  versioned: true
_sections: &sections {type: weedsight.datasets.SectionsDataset, versioned: true}
_manifest: &manifest
  type: weedsight.datasets.ManifestDataset
  cache: ${_output}/02_intermediate/cache
  versioned: true
_folder: &folder {type: weedsight.datasets.FolderDataset, versioned: true}
_model: &model {type: weedsight.datasets.ModelDataset, versioned: true}
_maps: &maps {type: weedsight.datasets.WeedMapDataset, versioned: true}
_json: &json {type: weedsight.datasets.JsonDataset, versioned: true}
_page: &page {type: weedsight.datasets.PageDataset, versioned: true}

source_images: {<<: *images, place: "${_source}", sample: photos}
source_flight: {<<: *images, place: "${_source}", sample: field}
test_images: {<<: *images, place: "${absolute:${parameter:test}}"}
leaf_photos: {<<: *images, place: "${absolute:${parameter:leaves}}", sample: leaves}
earlier_flight: {<<: *images, place: "${absolute:${parameter:before}}", as_flights: true}
newest_maps: {<<: *input, type: weedsight.datasets.NewestMapsDataset}
field_notes: {<<: *input, type: weedsight.datasets.NotesDataset}

chosen_model: {<<: *input, type: weedsight.datasets.ModelChoiceDataset, reference: "${parameter:model}"}
base_model: {<<: *input, type: weedsight.datasets.ModelReferenceDataset, reference: "${parameter:base}"}
prior_model: {<<: *input, type: weedsight.datasets.ModelReferenceDataset, reference: "${parameter:prior}"}
registered_priors: {<<: *input, type: weedsight.datasets.TaggedVersionsDataset, name: xpressweed-prior, tag: job}

"{pipeline}.model_in_use":
  <<: *versions
  filepath: ${_output}/07_model_output/{pipeline}/${_key}/version.json
  metadata: {kedro-viz: {layer: Chosen}}

promote.rivals:
  <<: *versions
  filepath: ${_output}/07_model_output/promote/${_key}/rivals.json
  metadata: {kedro-viz: {layer: Chosen}}

"{pipeline}.images":
  <<: *manifest
  filepath: ${_output}/02_intermediate/{pipeline}/${_key}/images.parquet
  metadata: {kedro-viz: {layer: Images}}

"{pipeline}.train_val_test_sets":
  <<: *manifest
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/split.parquet
  metadata: {kedro-viz: {layer: Prepared}}

"{pipeline}.data_report":
  <<: *page
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/data_report.html
  metadata: {kedro-viz: {layer: Prepared}, announce: Data report}

"{pipeline}.clean_images":
  <<: *manifest
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/cleaned.parquet
  metadata: {kedro-viz: {layer: Prepared}}

"{pipeline}.images_left_out":
  <<: *json
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/cleaning.json
  metadata: {kedro-viz: {layer: Prepared}}

"{pipeline}.cleaning_sections":
  <<: *sections
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/cleaning_sections.json
  metadata: {kedro-viz: {layer: Prepared}}

"{pipeline}.single_plants":
  <<: *manifest
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/plants.parquet
  metadata: {kedro-viz: {layer: Prepared}}

"{pipeline}.patches":
  <<: *manifest
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/patches.parquet
  metadata: {kedro-viz: {layer: Prepared}}

"{pipeline}.unlabelled_images":
  <<: *manifest
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/unlabelled.parquet
  metadata: {kedro-viz: {layer: Prepared}}

"{pipeline}.leaf_collages":
  <<: *manifest
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/collages.parquet
  metadata: {kedro-viz: {layer: Prepared}}

"{pipeline}.image_sharpener":
  <<: *folder
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/restorer
  metadata: {kedro-viz: {layer: Prepared}}

"{pipeline}.sharpening_scores":
  <<: *json
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/restoration.json
  metadata: {kedro-viz: {layer: Prepared}}

"{pipeline}.gan_sections":
  <<: *sections
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/gan_sections.json
  metadata: {kedro-viz: {layer: Prepared}}

"{pipeline}.minutes_left":
  <<: *json
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/minutes_left.json
  metadata: {kedro-viz: {layer: Prepared}}

"{pipeline}.training_images":
  <<: *manifest
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/augmented.parquet
  metadata: {kedro-viz: {layer: Prepared}}

"{pipeline}.training_plants":
  <<: *manifest
  filepath: ${_output}/05_model_input/{pipeline}/${_key}/augmented_plants.parquet
  metadata: {kedro-viz: {layer: Prepared}}

scout.survey:
  <<: *folder
  filepath: ${_output}/02_intermediate/scout/${_key}/survey
  metadata: {kedro-viz: {layer: Images}}

scout.own_labels:
  <<: *folder
  filepath: ${_output}/05_model_input/scout/${_key}/own_labels
  metadata: {kedro-viz: {layer: Prepared}}

scout.networks:
  <<: *folder
  filepath: ${_output}/06_models/scout/${_key}/networks
  metadata: {kedro-viz: {layer: Models}}

"{pipeline}.leaf_texture_model":
  <<: *versions
  filepath: ${_output}/06_models/{pipeline}/${_key}/prior.json
  metadata: {kedro-viz: {layer: Models}}

"{pipeline}.classifier":
  <<: *model
  filepath: ${_output}/06_models/{pipeline}/${_key}/classifier
  metadata: {kedro-viz: {layer: Models}, announce: Classifier}

"{pipeline}.detector":
  <<: *model
  filepath: ${_output}/06_models/{pipeline}/${_key}/detector
  metadata: {kedro-viz: {layer: Models}, announce: Detector}

"{pipeline}.full_network":
  <<: *model
  filepath: ${_output}/06_models/{pipeline}/${_key}/full_model
  metadata: {kedro-viz: {layer: Models}}

"{pipeline}.model":
  <<: *model
  filepath: ${_output}/06_models/{pipeline}/${_key}/model
  metadata: {kedro-viz: {layer: Models}, announce: Model}

"{pipeline}.scores":
  <<: *json
  filepath: ${_output}/07_model_output/{pipeline}/${_key}/evaluation.json
  metadata: {kedro-viz: {layer: Scores}}

"{pipeline}.score_sections":
  <<: *sections
  filepath: ${_output}/07_model_output/{pipeline}/${_key}/score_sections.json
  metadata: {kedro-viz: {layer: Scores}}

promote.verdict:
  <<: *json
  filepath: ${_output}/07_model_output/promote/${_key}/verdict.json
  metadata: {kedro-viz: {layer: Scores}}

"{pipeline}.model_version":
  <<: *versions
  filepath: ${_output}/07_model_output/{pipeline}/${_key}/version.json
  metadata: {kedro-viz: {layer: Registry}}

"{pipeline}.champion":
  type: weedsight.datasets.ChampionDataset
  metadata: {kedro-viz: {layer: Registry}}

predict.predictions:
  <<: *folder
  filepath: ${_output}/07_model_output/predict/${_key}/predictions
  metadata: {kedro-viz: {layer: Results}, announce: Predictions}

export.onnx_files:
  <<: *folder
  filepath: ${_output}/06_models/export/onnx
  metadata: {kedro-viz: {layer: Results}, announce: ONNX}

# People draw their labels in these two, so `prune` leaves 03_primary alone.
tiles.tiles:
  <<: *folder
  filepath: ${_output}/03_primary/tiles/${source_key:${_source}}/tiles
  metadata: {kedro-viz: {layer: Results}, announce: Tiles}

predict.labels_to_correct:
  <<: *folder
  filepath: ${_output}/03_primary/predict/${_key}/labels
  metadata: {kedro-viz: {layer: Results}, announce: Labels}

map.weed_map:
  <<: *maps
  filepath: ${_output}/07_model_output/map/${source_key:${_source}}/weed_map
  metadata: {kedro-viz: {layer: Results}, announce: Weed map}

prescribe.prescription:
  <<: *folder
  filepath: ${_output}/07_model_output/prescribe/${source_key:${_source}}/prescription
  metadata: {kedro-viz: {layer: Results}, announce: Prescription}

plots.tables:
  <<: *folder
  filepath: ${_output}/07_model_output/plots/${source_key:${_source}}/tables
  metadata: {kedro-viz: {layer: Results}, announce: Plots}

compare.change:
  <<: *folder
  filepath: ${_output}/07_model_output/compare/${source_key:${_source}}/change
  metadata: {kedro-viz: {layer: Results}, announce: Change}

"{pipeline}.report":
  <<: *page
  filepath: ${_output}/08_reporting/{pipeline}/report.html
  metadata: {kedro-viz: {layer: Reports}, announce: Report}

"{pipeline}.metrics":
  <<: *json
  filepath: ${_output}/08_reporting/{pipeline}/metrics.json
  metadata: {kedro-viz: {layer: Reports}, announce: Metrics}
