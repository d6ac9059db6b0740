-- A database as the first release left it. Never regenerate it.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE checkpoints (
	id VARCHAR NOT NULL, 
	project_id VARCHAR NOT NULL, 
	created_at DATETIME NOT NULL, 
	method VARCHAR NOT NULL, 
	parent_id VARCHAR, 
	source_id VARCHAR, 
	target_id VARCHAR, 
	manifest JSON NOT NULL, 
	size BIGINT NOT NULL, 
	CONSTRAINT pk_checkpoints PRIMARY KEY (id), 
	CONSTRAINT fk_checkpoints_id FOREIGN KEY(id) REFERENCES jobs (id), 
	CONSTRAINT fk_checkpoints_parent_id FOREIGN KEY(parent_id) REFERENCES checkpoints (id), 
	CONSTRAINT fk_checkpoints_project_id FOREIGN KEY(project_id) REFERENCES projects (id), 
	CONSTRAINT fk_checkpoints_source_id FOREIGN KEY(source_id) REFERENCES datasets (id), 
	CONSTRAINT fk_checkpoints_target_id FOREIGN KEY(target_id) REFERENCES datasets (id)
);
INSERT INTO "checkpoints" VALUES('18f67a21f50e48bc2bc736a7','default','2026-12-31 23:23:49.511958','l3',NULL,'18f67a21161ce5ae9eba0d0a',NULL,'{"format_version": 1, "task": "classify", "method": "l3", "settings": {"preset": "auto", "segmenter": null, "segmenter_weights": null, "max_masks": 16, "steps": 3000, "batch_size": 64, "learning_rate": 0.001, "backbone": "facebook/dinov2-small", "use_masks": true, "adapt_steps": 300}, "seed": 0, "input_size": 224, "crop": "none", "labels": {"label": ["keyboard", "mouse", "mug"]}, "built_with": {"backbone": {"name": "facebook/dinov2-small", "revision": "ed25f3a31f01632728cabb09d1542f84ab7b0056", "input_size": 224, "width": 384, "patch_width": 384, "grid": 16}}, "segmenter": {"preset": "fast", "max_masks": 16, "model": "sam2.1-tiny", "revision": "de431c4043854a71d8101e17995dfe596bf101a5", "weights_path": null, "student": null, "audit": null, "version": 1}, "parent": null, "source_digest": "fc832b28e6ead1f018808bd549e38674eba58254e6689923f3d1ff9983860470", "target_digest": null}',12080);
INSERT INTO "checkpoints" VALUES('18f67a2bcca54cd501582dff','default','2026-12-31 23:24:07.350960','l3','18f67a21f50e48bc2bc736a7','18f67a21161ce5ae9eba0d0a','18f67a2130a8640e8170ddbf','{"format_version": 1, "task": "classify", "method": "l3", "settings": {"preset": "auto", "segmenter": null, "segmenter_weights": null, "max_masks": 16, "steps": 3000, "batch_size": 64, "learning_rate": 0.001, "backbone": "facebook/dinov2-small", "use_masks": true, "adapt_steps": 300}, "seed": 0, "input_size": 224, "crop": "none", "labels": {"label": ["keyboard", "mouse", "mug"]}, "built_with": {"backbone": {"name": "facebook/dinov2-small", "revision": "ed25f3a31f01632728cabb09d1542f84ab7b0056", "input_size": 224, "width": 384, "patch_width": 384, "grid": 16}}, "segmenter": {"preset": "fast", "max_masks": 16, "model": "sam2.1-tiny", "revision": "de431c4043854a71d8101e17995dfe596bf101a5", "weights_path": null, "student": null, "audit": null, "version": 1}, "parent": "93de1956afe952da7889bdc43e89c29691ef1a5a856dbd4a5ef5fabf91cbd0b8", "source_digest": "fc832b28e6ead1f018808bd549e38674eba58254e6689923f3d1ff9983860470", "target_digest": "50dc7f5990e90d308cc820b9090a1f69a70ffe5eb4207f764fa0b03afa8acd21"}',12336);
INSERT INTO "checkpoints" VALUES('18f67a339491c76fe5c1cc3d','default','2026-12-31 23:24:27.668045','l3',NULL,'18f67a21161ce5ae9eba0d0a',NULL,'{"format_version": 1, "task": "classify", "method": "l3", "settings": {"preset": "auto", "segmenter": null, "segmenter_weights": null, "max_masks": 16, "steps": 1, "batch_size": 64, "learning_rate": 0.001, "backbone": "facebook/dinov2-small", "use_masks": true, "adapt_steps": 300}, "seed": 0, "input_size": 224, "crop": "none", "labels": {"label": ["keyboard", "mouse", "mug"]}, "built_with": {"backbone": {"name": "facebook/dinov2-small", "revision": "ed25f3a31f01632728cabb09d1542f84ab7b0056", "input_size": 224, "width": 384, "patch_width": 384, "grid": 16}}, "segmenter": {"preset": "fast", "max_masks": 16, "model": "sam2.1-tiny", "revision": "de431c4043854a71d8101e17995dfe596bf101a5", "weights_path": null, "student": null, "audit": null, "version": 1}, "parent": null, "source_digest": "fc832b28e6ead1f018808bd549e38674eba58254e6689923f3d1ff9983860470", "target_digest": null}',12080);
INSERT INTO "checkpoints" VALUES('18f67a5d54bd1fb3db4add1e','default','2026-12-31 23:27:25.655770','source-only',NULL,'18f67a21161ce5ae9eba0d0a',NULL,'{"format_version": 1, "task": "classify", "method": "source-only", "settings": {"steps": 50, "batch_size": 64, "learning_rate": 0.001, "backbone": "facebook/dinov2-small"}, "seed": 0, "input_size": 224, "crop": "none", "labels": {"label": ["keyboard", "mouse", "mug"]}, "built_with": {"backbone": {"name": "facebook/dinov2-small", "revision": "ed25f3a31f01632728cabb09d1542f84ab7b0056", "input_size": 224, "width": 384, "patch_width": 384, "grid": 16}}, "segmenter": null, "parent": null, "source_digest": "fc832b28e6ead1f018808bd549e38674eba58254e6689923f3d1ff9983860470", "target_digest": null}',5676);
INSERT INTO "checkpoints" VALUES('18f67a5d54bf4a8dacd26273','default','2026-12-31 23:27:32.574701','l3',NULL,'18f67a21161ce5ae9eba0d0a',NULL,'{"format_version": 1, "task": "classify", "method": "l3", "settings": {"preset": "auto", "segmenter": null, "segmenter_weights": null, "max_masks": 16, "steps": 50, "batch_size": 64, "learning_rate": 0.001, "backbone": "facebook/dinov2-small", "use_masks": true, "adapt_steps": 300}, "seed": 0, "input_size": 224, "crop": "none", "labels": {"label": ["keyboard", "mouse", "mug"]}, "built_with": {"backbone": {"name": "facebook/dinov2-small", "revision": "ed25f3a31f01632728cabb09d1542f84ab7b0056", "input_size": 224, "width": 384, "patch_width": 384, "grid": 16}}, "segmenter": {"preset": "fast", "max_masks": 16, "model": "sam2.1-tiny", "revision": "de431c4043854a71d8101e17995dfe596bf101a5", "weights_path": null, "student": null, "audit": null, "version": 1}, "parent": null, "source_digest": "fc832b28e6ead1f018808bd549e38674eba58254e6689923f3d1ff9983860470", "target_digest": null}',12080);
INSERT INTO "checkpoints" VALUES('18f67a5d54bfcf40f3270404','default','2026-12-31 23:27:36.722958','l3','18f67a5d54bf4a8dacd26273','18f67a21161ce5ae9eba0d0a','18f67a2130a8640e8170ddbf','{"format_version": 1, "task": "classify", "method": "l3", "settings": {"preset": "auto", "segmenter": null, "segmenter_weights": null, "max_masks": 16, "steps": 50, "batch_size": 64, "learning_rate": 0.001, "backbone": "facebook/dinov2-small", "use_masks": true, "adapt_steps": 300}, "seed": 0, "input_size": 224, "crop": "none", "labels": {"label": ["keyboard", "mouse", "mug"]}, "built_with": {"backbone": {"name": "facebook/dinov2-small", "revision": "ed25f3a31f01632728cabb09d1542f84ab7b0056", "input_size": 224, "width": 384, "patch_width": 384, "grid": 16}}, "segmenter": {"preset": "fast", "max_masks": 16, "model": "sam2.1-tiny", "revision": "de431c4043854a71d8101e17995dfe596bf101a5", "weights_path": null, "student": null, "audit": null, "version": 1}, "parent": "77aff981b45e140517e26db0b847c40921eb35b0eaadcfc4481a27ab316131a9", "source_digest": "fc832b28e6ead1f018808bd549e38674eba58254e6689923f3d1ff9983860470", "target_digest": "50dc7f5990e90d308cc820b9090a1f69a70ffe5eb4207f764fa0b03afa8acd21"}',12336);
INSERT INTO "checkpoints" VALUES('18f67a62621e1ce4c428b5a0','default','2026-12-31 23:27:47.947456','l3',NULL,'18f67a621163ae48811a178c',NULL,'{"format_version": 1, "task": "classify", "method": "l3", "settings": {"preset": "auto", "segmenter": null, "segmenter_weights": null, "max_masks": 16, "steps": 50, "batch_size": 64, "learning_rate": 0.001, "backbone": "facebook/dinov2-small", "use_masks": true, "adapt_steps": 300}, "seed": 0, "input_size": 224, "crop": "none", "labels": {"label": ["keyboard", "mouse", "mug"]}, "built_with": {"backbone": {"name": "facebook/dinov2-small", "revision": "ed25f3a31f01632728cabb09d1542f84ab7b0056", "input_size": 224, "width": 384, "patch_width": 384, "grid": 16}}, "segmenter": {"preset": "fast", "max_masks": 16, "model": "sam2.1-tiny", "revision": "de431c4043854a71d8101e17995dfe596bf101a5", "weights_path": null, "student": null, "audit": null, "version": 1}, "parent": null, "source_digest": "fc832b28e6ead1f018808bd549e38674eba58254e6689923f3d1ff9983860470", "target_digest": null}',12080);
INSERT INTO "checkpoints" VALUES('18f67a63b3cc5bbcdbc38656','default','2026-12-31 23:27:52.705677','l3','18f67a62621e1ce4c428b5a0','18f67a621163ae48811a178c','18f67a635c80025134a834fd','{"format_version": 1, "task": "classify", "method": "l3", "settings": {"preset": "auto", "segmenter": null, "segmenter_weights": null, "max_masks": 16, "steps": 50, "batch_size": 64, "learning_rate": 0.001, "backbone": "facebook/dinov2-small", "use_masks": true, "adapt_steps": 300}, "seed": 0, "input_size": 224, "crop": "none", "labels": {"label": ["keyboard", "mouse", "mug"]}, "built_with": {"backbone": {"name": "facebook/dinov2-small", "revision": "ed25f3a31f01632728cabb09d1542f84ab7b0056", "input_size": 224, "width": 384, "patch_width": 384, "grid": 16}}, "segmenter": {"preset": "fast", "max_masks": 16, "model": "sam2.1-tiny", "revision": "de431c4043854a71d8101e17995dfe596bf101a5", "weights_path": null, "student": null, "audit": null, "version": 1}, "parent": "77aff981b45e140517e26db0b847c40921eb35b0eaadcfc4481a27ab316131a9", "source_digest": "fc832b28e6ead1f018808bd549e38674eba58254e6689923f3d1ff9983860470", "target_digest": "50dc7f5990e90d308cc820b9090a1f69a70ffe5eb4207f764fa0b03afa8acd21"}',12336);
CREATE TABLE datasets (
	id VARCHAR NOT NULL, 
	project_id VARCHAR NOT NULL, 
	created_at DATETIME NOT NULL, 
	name VARCHAR NOT NULL, 
	folder VARCHAR, 
	deleted_at DATETIME, 
	CONSTRAINT pk_datasets PRIMARY KEY (id), 
	CONSTRAINT fk_datasets_id FOREIGN KEY(id) REFERENCES jobs (id), 
	CONSTRAINT fk_datasets_project_id FOREIGN KEY(project_id) REFERENCES projects (id)
);
INSERT INTO "datasets" VALUES('18f67a21161ce5ae9eba0d0a','default','2026-12-31 23:23:04.081133','dslr',NULL,NULL);
INSERT INTO "datasets" VALUES('18f67a2130a8640e8170ddbf','default','2026-12-31 23:23:04.159927','webcam',NULL,NULL);
INSERT INTO "datasets" VALUES('18f67a621163ae48811a178c','default','2026-12-31 23:27:42.815437','dataset',NULL,'2026-12-31 23:27:48.308440');
INSERT INTO "datasets" VALUES('18f67a635c80025134a834fd','default','2026-12-31 23:27:48.357007','dataset',NULL,NULL);
CREATE TABLE job_datasets (
	job_id VARCHAR NOT NULL, 
	dataset_id VARCHAR NOT NULL, 
	CONSTRAINT pk_job_datasets PRIMARY KEY (job_id, dataset_id), 
	CONSTRAINT fk_job_datasets_dataset_id FOREIGN KEY(dataset_id) REFERENCES datasets (id), 
	CONSTRAINT fk_job_datasets_job_id FOREIGN KEY(job_id) REFERENCES jobs (id)
);
INSERT INTO "job_datasets" VALUES('18f67a21f50e48bc2bc736a7','18f67a21161ce5ae9eba0d0a');
INSERT INTO "job_datasets" VALUES('18f67a2bcca54cd501582dff','18f67a2130a8640e8170ddbf');
INSERT INTO "job_datasets" VALUES('18f67a2ff2d12c0253209c5e','18f67a2130a8640e8170ddbf');
INSERT INTO "job_datasets" VALUES('18f67a338c4002af94d3ebca','18f67a21161ce5ae9eba0d0a');
INSERT INTO "job_datasets" VALUES('18f67a339491c76fe5c1cc3d','18f67a21161ce5ae9eba0d0a');
INSERT INTO "job_datasets" VALUES('18f67a33b4bff7a1e1ec1741','18f67a21161ce5ae9eba0d0a');
INSERT INTO "job_datasets" VALUES('18f67a5d54c1300bc0e23c1b','18f67a21161ce5ae9eba0d0a');
INSERT INTO "job_datasets" VALUES('18f67a5d54c1300bc0e23c1b','18f67a2130a8640e8170ddbf');
INSERT INTO "job_datasets" VALUES('18f67a6184bb724dc811023e','18f67a2130a8640e8170ddbf');
INSERT INTO "job_datasets" VALUES('18f67a62621e1ce4c428b5a0','18f67a621163ae48811a178c');
INSERT INTO "job_datasets" VALUES('18f67a63b3cc5bbcdbc38656','18f67a635c80025134a834fd');
CREATE TABLE job_needs (
	job_id VARCHAR NOT NULL, 
	needs_id VARCHAR NOT NULL, 
	CONSTRAINT pk_job_needs PRIMARY KEY (job_id, needs_id), 
	CONSTRAINT fk_job_needs_job_id FOREIGN KEY(job_id) REFERENCES jobs (id), 
	CONSTRAINT fk_job_needs_needs_id FOREIGN KEY(needs_id) REFERENCES jobs (id)
);
INSERT INTO "job_needs" VALUES('18f67a5d54c1300bc0e23c1b','18f67a5d54bd1fb3db4add1e');
INSERT INTO "job_needs" VALUES('18f67a5d54c1300bc0e23c1b','18f67a5d54be12a4b22d8772');
INSERT INTO "job_needs" VALUES('18f67a5d54c1300bc0e23c1b','18f67a5d54be6b54e3844e8c');
INSERT INTO "job_needs" VALUES('18f67a5d54c1300bc0e23c1b','18f67a5d54bf4a8dacd26273');
INSERT INTO "job_needs" VALUES('18f67a5d54c1300bc0e23c1b','18f67a5d54bf7ebdee3a7d03');
INSERT INTO "job_needs" VALUES('18f67a5d54c1300bc0e23c1b','18f67a5d54bfcf40f3270404');
INSERT INTO "job_needs" VALUES('18f67a5d54c1300bc0e23c1b','18f67a5d54bff6b9ee5a7c25');
INSERT INTO "job_needs" VALUES('18f67a5d54c1300bc0e23c1b','18f67a5d54c03f4199f852fe');
INSERT INTO "job_needs" VALUES('18f67a5d54be12a4b22d8772','18f67a5d54bd1fb3db4add1e');
INSERT INTO "job_needs" VALUES('18f67a5d54be6b54e3844e8c','18f67a5d54bd1fb3db4add1e');
INSERT INTO "job_needs" VALUES('18f67a5d54bf7ebdee3a7d03','18f67a5d54bf4a8dacd26273');
INSERT INTO "job_needs" VALUES('18f67a5d54bfcf40f3270404','18f67a5d54bf4a8dacd26273');
INSERT INTO "job_needs" VALUES('18f67a5d54bff6b9ee5a7c25','18f67a5d54bfcf40f3270404');
INSERT INTO "job_needs" VALUES('18f67a5d54c03f4199f852fe','18f67a5d54bf4a8dacd26273');
INSERT INTO "job_needs" VALUES('18f67a5d54c03f4199f852fe','18f67a5d54bfcf40f3270404');
CREATE TABLE jobs (
	id VARCHAR NOT NULL, 
	project_id VARCHAR NOT NULL, 
	created_at DATETIME NOT NULL, 
	kind VARCHAR NOT NULL, 
	spec JSON NOT NULL, 
	role JSON NOT NULL, 
	parent_id VARCHAR, 
	status VARCHAR NOT NULL, 
	attempt INTEGER NOT NULL, 
	crashes INTEGER NOT NULL, 
	lease_until DOUBLE, 
	progress JSON, 
	result JSON, 
	error VARCHAR, 
	started_at DATETIME, 
	finished_at DATETIME, 
	CONSTRAINT pk_jobs PRIMARY KEY (id), 
	CONSTRAINT fk_jobs_parent_id FOREIGN KEY(parent_id) REFERENCES jobs (id), 
	CONSTRAINT fk_jobs_project_id FOREIGN KEY(project_id) REFERENCES projects (id)
);
INSERT INTO "jobs" VALUES('18f67a21161ce5ae9eba0d0a','default','2026-12-31 23:23:04.071999','ingest','{}','{}',NULL,'succeeded',1,0,NULL,'{"stage": "Reading images", "done": 15, "total": 15}','{"samples": 15, "digest": "902488362b44a30c18bc44942ce8485d67c48a3407a4391213eb88781db954ad", "columns": ["label"], "labelled": true, "has_own_masks": false}',NULL,'2026-12-31 23:23:04.102411','2026-12-31 23:23:05.054841');
INSERT INTO "jobs" VALUES('18f67a2130a8640e8170ddbf','default','2026-12-31 23:23:04.159517','ingest','{}','{}',NULL,'succeeded',1,0,NULL,'{"stage": "Reading images", "done": 15, "total": 15}','{"samples": 15, "digest": "3c9082e9e79bb81045abcec18f31210c2ea7137c5402b0d22f07db5af611f8b3", "columns": ["label"], "labelled": true, "has_own_masks": false}',NULL,'2026-12-31 23:23:05.059702','2026-12-31 23:23:05.785249');
INSERT INTO "jobs" VALUES('18f67a21f50e48bc2bc736a7','default','2026-12-31 23:23:07.460095','train','{"task": "classify", "settings": {}, "backbone": null, "kind": "train", "method": "l3", "dataset": "18f67a21161ce5ae9eba0d0a", "seed": 0, "target": null}','{"title": "train", "name": null, "domain": null, "condition": null, "part": null, "pictured": {}}',NULL,'succeeded',1,0,NULL,'{"stage": "train", "done": 3000, "total": 3000}','{}',NULL,'2026-12-31 23:23:12.115932','2026-12-31 23:23:49.509101');
INSERT INTO "jobs" VALUES('18f67a2bcca54cd501582dff','default','2026-12-31 23:23:49.731180','adapt','{"kind": "adapt", "checkpoint": "18f67a21f50e48bc2bc736a7", "dataset": "18f67a2130a8640e8170ddbf", "method": null, "settings": {}, "seed": null, "source": null}','{"title": "adapt", "name": null, "domain": null, "condition": null, "part": null, "pictured": {}}',NULL,'succeeded',1,0,NULL,'{"stage": "adapt", "done": 300, "total": 300}','{}',NULL,'2026-12-31 23:23:49.963444','2026-12-31 23:24:07.344029');
INSERT INTO "jobs" VALUES('18f67a2ff2d12c0253209c5e','default','2026-12-31 23:24:07.555410','evaluate','{"kind": "evaluate", "checkpoint": "18f67a2bcca54cd501582dff", "dataset": "18f67a2130a8640e8170ddbf", "standard_split": false}','{"title": "evaluate", "name": null, "domain": "target", "condition": null, "part": null, "pictured": {}}',NULL,'succeeded',1,0,NULL,'{"stage": "features", "done": 15, "total": 15}','{"scores": [{"name": "accuracy", "value": 1.0, "samples": 15}, {"name": "balanced_accuracy", "value": 1.0, "samples": 15}]}',NULL,'2026-12-31 23:24:07.720384','2026-12-31 23:24:07.964021');
INSERT INTO "jobs" VALUES('18f67a338c4002af94d3ebca','default','2026-12-31 23:24:23.003688','train','{"task": "classify", "settings": {"backbone": "nobody/nothing"}, "backbone": null, "kind": "train", "method": "l3", "dataset": "18f67a21161ce5ae9eba0d0a", "seed": 0, "target": null}','{"title": "train", "name": null, "domain": null, "condition": null, "part": null, "pictured": {}}',NULL,'failed',1,0,NULL,NULL,NULL,'The backbone ''nobody/nothing'' could not be loaded (An error happened while trying to locate the file on the Hub and we cannot find the requested files in the local cache. Please check your connection and try again or make sure your Internet connection is on.). Check the connection, and name a transformers or timm vision model on the Hugging Face hub that has model.safetensors.','2026-12-31 23:24:23.234996','2026-12-31 23:24:24.021711');
INSERT INTO "jobs" VALUES('18f67a339491c76fe5c1cc3d','default','2026-12-31 23:24:23.153763','train','{"task": "classify", "settings": {"steps": true}, "backbone": null, "kind": "train", "method": "l3", "dataset": "18f67a21161ce5ae9eba0d0a", "seed": 0, "target": null}','{"title": "train", "name": null, "domain": null, "condition": null, "part": null, "pictured": {}}',NULL,'succeeded',1,0,NULL,'{"stage": "train", "done": 1, "total": 1}','{}',NULL,'2026-12-31 23:24:24.032119','2026-12-31 23:24:27.666230');
INSERT INTO "jobs" VALUES('18f67a33b4bff7a1e1ec1741','default','2026-12-31 23:24:23.689606','extract','{"kind": "extract", "dataset": "18f67a21161ce5ae9eba0d0a", "settings": {}, "sample": 99999999999999999999999}','{"title": "extract", "name": null, "domain": null, "condition": null, "part": null, "pictured": {}}',NULL,'succeeded',1,0,NULL,'{"stage": "Writing masks", "done": 15, "total": 15}','{"report": {"segmenter": {"preset": "fast", "max_masks": 16, "model": "sam2.1-tiny", "revision": "de431c4043854a71d8101e17995dfe596bf101a5", "weights_path": null, "student": null, "audit": null, "version": 1}, "images": 15, "computed": 1}, "files": ["masks.jsonl", "preview.png"]}',NULL,'2026-12-31 23:24:27.701977','2026-12-31 23:24:36.037995');
INSERT INTO "jobs" VALUES('18f67a5d54c1300bc0e23c1b','default','2026-12-31 23:27:22.456618','experiment','{"task": "classify", "settings": {"steps": 50}, "backbone": null, "kind": "experiment", "methods": ["l3"], "variants": [], "source": "18f67a21161ce5ae9eba0d0a", "target": "18f67a2130a8640e8170ddbf", "directions": [], "seeds": [0]}','{"title": "experiment", "name": null, "domain": null, "condition": null, "part": null, "pictured": {"source-only": ["18f67a5d54bd1fb3db4add1e", "18f67a5d54bd1fb3db4add1e"], "l3": ["18f67a5d54bf4a8dacd26273", "18f67a5d54bfcf40f3270404"]}}',NULL,'succeeded',1,0,NULL,NULL,'{"files": ["results.png"]}',NULL,'2026-12-31 23:27:22.753943','2026-12-31 23:27:39.937910');
INSERT INTO "jobs" VALUES('18f67a5d54bd1fb3db4add1e','default','2026-12-31 23:27:22.470886','train','{"task": "classify", "settings": {"steps": 50}, "backbone": null, "kind": "train", "method": "source-only", "dataset": "18f67a21161ce5ae9eba0d0a", "seed": 0, "target": null}','{"title": "source-only, seed 0: train", "name": "source-only", "domain": null, "condition": null, "part": null, "pictured": {}}','18f67a5d54c1300bc0e23c1b','succeeded',1,0,NULL,'{"stage": "train", "done": 50, "total": 50}','{}',NULL,'2026-12-31 23:27:22.721360','2026-12-31 23:27:25.642147');
INSERT INTO "jobs" VALUES('18f67a5d54be12a4b22d8772','default','2026-12-31 23:27:22.470897','evaluate','{"kind": "evaluate", "checkpoint": "18f67a5d54bd1fb3db4add1e", "dataset": "18f67a21161ce5ae9eba0d0a", "standard_split": true}','{"title": "source-only, seed 0: score source", "name": null, "domain": "source", "condition": null, "part": null, "pictured": {}}','18f67a5d54c1300bc0e23c1b','succeeded',1,0,NULL,'{"stage": "features", "done": 1, "total": 1}','{"scores": [{"name": "accuracy", "value": 1.0, "samples": 1}, {"name": "balanced_accuracy", "value": 1.0, "samples": 1}]}',NULL,'2026-12-31 23:27:25.670877','2026-12-31 23:27:28.444194');
INSERT INTO "jobs" VALUES('18f67a5d54be6b54e3844e8c','default','2026-12-31 23:27:22.470898','evaluate','{"kind": "evaluate", "checkpoint": "18f67a5d54bd1fb3db4add1e", "dataset": "18f67a2130a8640e8170ddbf", "standard_split": true}','{"title": "source-only, seed 0: score target", "name": null, "domain": "target", "condition": null, "part": null, "pictured": {}}','18f67a5d54c1300bc0e23c1b','succeeded',1,0,NULL,'{"stage": "features", "done": 15, "total": 15}','{"scores": [{"name": "accuracy", "value": 1.0, "samples": 15}, {"name": "balanced_accuracy", "value": 1.0, "samples": 15}]}',NULL,'2026-12-31 23:27:28.470681','2026-12-31 23:27:28.912048');
INSERT INTO "jobs" VALUES('18f67a5d54bf4a8dacd26273','default','2026-12-31 23:27:22.470898','train','{"task": "classify", "settings": {"steps": 50}, "backbone": null, "kind": "train", "method": "l3", "dataset": "18f67a21161ce5ae9eba0d0a", "seed": 0, "target": null}','{"title": "l3, seed 0: train", "name": "l3", "domain": null, "condition": null, "part": null, "pictured": {}}','18f67a5d54c1300bc0e23c1b','succeeded',1,0,NULL,'{"stage": "train", "done": 50, "total": 50}','{}',NULL,'2026-12-31 23:27:28.941366','2026-12-31 23:27:32.563853');
INSERT INTO "jobs" VALUES('18f67a5d54bf7ebdee3a7d03','default','2026-12-31 23:27:22.470899','evaluate','{"kind": "evaluate", "checkpoint": "18f67a5d54bf4a8dacd26273", "dataset": "18f67a21161ce5ae9eba0d0a", "standard_split": true}','{"title": "l3, seed 0: score source", "name": null, "domain": "source", "condition": null, "part": null, "pictured": {}}','18f67a5d54c1300bc0e23c1b','succeeded',1,0,NULL,'{"stage": "features", "done": 1, "total": 1}','{"scores": [{"name": "accuracy", "value": 1.0, "samples": 1}, {"name": "balanced_accuracy", "value": 1.0, "samples": 1}]}',NULL,'2026-12-31 23:27:32.594981','2026-12-31 23:27:32.968480');
INSERT INTO "jobs" VALUES('18f67a5d54bfcf40f3270404','default','2026-12-31 23:27:22.470900','adapt','{"kind": "adapt", "checkpoint": "18f67a5d54bf4a8dacd26273", "dataset": "18f67a2130a8640e8170ddbf", "method": null, "settings": {}, "seed": 0, "source": null}','{"title": "l3, seed 0: adapt", "name": null, "domain": null, "condition": null, "part": null, "pictured": {}}','18f67a5d54c1300bc0e23c1b','succeeded',1,0,NULL,'{"stage": "adapt", "done": 300, "total": 300}','{}',NULL,'2026-12-31 23:27:32.983867','2026-12-31 23:27:36.712477');
INSERT INTO "jobs" VALUES('18f67a5d54bff6b9ee5a7c25','default','2026-12-31 23:27:22.470900','evaluate','{"kind": "evaluate", "checkpoint": "18f67a5d54bfcf40f3270404", "dataset": "18f67a2130a8640e8170ddbf", "standard_split": true}','{"title": "l3, seed 0: score target", "name": null, "domain": "target", "condition": null, "part": null, "pictured": {}}','18f67a5d54c1300bc0e23c1b','succeeded',1,0,NULL,'{"stage": "features", "done": 15, "total": 15}','{"scores": [{"name": "accuracy", "value": 1.0, "samples": 15}, {"name": "balanced_accuracy", "value": 1.0, "samples": 15}]}',NULL,'2026-12-31 23:27:36.727341','2026-12-31 23:27:37.423818');
INSERT INTO "jobs" VALUES('18f67a5d54c03f4199f852fe','default','2026-12-31 23:27:22.470901','evaluate','{"kind": "evaluate", "checkpoint": "18f67a5d54bf4a8dacd26273", "dataset": "18f67a2130a8640e8170ddbf", "standard_split": true}','{"title": "l3, seed 0: score unadapted", "name": null, "domain": "target", "condition": {"stage": "unadapted"}, "part": null, "pictured": {}}','18f67a5d54c1300bc0e23c1b','succeeded',1,0,NULL,'{"stage": "features", "done": 15, "total": 15}','{"scores": [{"name": "accuracy", "value": 1.0, "samples": 15}, {"name": "balanced_accuracy", "value": 1.0, "samples": 15}]}',NULL,'2026-12-31 23:27:37.445375','2026-12-31 23:27:38.091693');
INSERT INTO "jobs" VALUES('18f67a6184bb724dc811023e','default','2026-12-31 23:27:40.450198','extract','{"kind": "extract", "dataset": "18f67a2130a8640e8170ddbf", "settings": {}, "sample": 4}','{"title": "extract", "name": null, "domain": null, "condition": null, "part": null, "pictured": {}}',NULL,'succeeded',1,0,NULL,'{"stage": "Writing masks", "done": 4, "total": 4}','{"report": {"segmenter": {"preset": "fast", "max_masks": 16, "model": "sam2.1-tiny", "revision": "de431c4043854a71d8101e17995dfe596bf101a5", "weights_path": null, "student": null, "audit": null, "version": 1}, "images": 4, "computed": 0}, "files": ["masks.jsonl", "preview.png"]}',NULL,'2026-12-31 23:27:40.680081','2026-12-31 23:27:41.621620');
INSERT INTO "jobs" VALUES('18f67a621163ae48811a178c','default','2026-12-31 23:27:42.814863','ingest','{}','{}',NULL,'succeeded',1,0,NULL,'{"stage": "Reading images", "done": 15, "total": 15}','{"samples": 15, "digest": "902488362b44a30c18bc44942ce8485d67c48a3407a4391213eb88781db954ad", "columns": ["label"], "labelled": true, "has_own_masks": false}',NULL,'2026-12-31 23:27:42.878523','2026-12-31 23:27:44.093493');
INSERT INTO "jobs" VALUES('18f67a62621e1ce4c428b5a0','default','2026-12-31 23:27:44.163264','train','{"task": "classify", "settings": {"steps": 50}, "backbone": null, "kind": "train", "method": "l3", "dataset": "18f67a621163ae48811a178c", "seed": 0, "target": null}','{"title": "train", "name": null, "domain": null, "condition": null, "part": null, "pictured": {}}',NULL,'succeeded',1,0,NULL,'{"stage": "train", "done": 50, "total": 50}','{}',NULL,'2026-12-31 23:27:44.432375','2026-12-31 23:27:47.944297');
INSERT INTO "jobs" VALUES('18f67a635c80025134a834fd','default','2026-12-31 23:27:48.356505','ingest','{}','{}',NULL,'succeeded',1,0,NULL,'{"stage": "Reading images", "done": 15, "total": 15}','{"samples": 15, "digest": "3c9082e9e79bb81045abcec18f31210c2ea7137c5402b0d22f07db5af611f8b3", "columns": ["label"], "labelled": true, "has_own_masks": false}',NULL,'2026-12-31 23:27:48.386287','2026-12-31 23:27:49.590611');
INSERT INTO "jobs" VALUES('18f67a63b3cc5bbcdbc38656','default','2026-12-31 23:27:49.820345','adapt','{"kind": "adapt", "checkpoint": "18f67a62621e1ce4c428b5a0", "dataset": "18f67a635c80025134a834fd", "method": null, "settings": {}, "seed": null, "source": null}','{"title": "adapt", "name": null, "domain": null, "condition": null, "part": null, "pictured": {}}',NULL,'succeeded',1,0,NULL,'{"stage": "adapt", "done": 300, "total": 300}','{}',NULL,'2026-12-31 23:27:50.040361','2026-12-31 23:27:52.699964');
CREATE TABLE metrics (
	id VARCHAR NOT NULL, 
	project_id VARCHAR NOT NULL, 
	created_at DATETIME NOT NULL, 
	job_id VARCHAR NOT NULL, 
	checkpoint_id VARCHAR NOT NULL, 
	source_id VARCHAR, 
	target_id VARCHAR, 
	task VARCHAR NOT NULL, 
	method VARCHAR NOT NULL, 
	domain VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	value DOUBLE, 
	seed BIGINT NOT NULL, 
	samples INTEGER NOT NULL, 
	condition JSON, 
	CONSTRAINT pk_metrics PRIMARY KEY (id), 
	CONSTRAINT fk_metrics_checkpoint_id FOREIGN KEY(checkpoint_id) REFERENCES checkpoints (id), 
	CONSTRAINT fk_metrics_job_id FOREIGN KEY(job_id) REFERENCES jobs (id), 
	CONSTRAINT fk_metrics_project_id FOREIGN KEY(project_id) REFERENCES projects (id), 
	CONSTRAINT fk_metrics_source_id FOREIGN KEY(source_id) REFERENCES datasets (id), 
	CONSTRAINT fk_metrics_target_id FOREIGN KEY(target_id) REFERENCES datasets (id)
);
INSERT INTO "metrics" VALUES('18f67a300cc11f02cf8a549c','default','2026-12-31 23:24:07.972126','18f67a2ff2d12c0253209c5e','18f67a2bcca54cd501582dff','18f67a21161ce5ae9eba0d0a','18f67a2130a8640e8170ddbf','classify','l3','target','accuracy',1.0,0,15,NULL);
INSERT INTO "metrics" VALUES('18f67a300cc1b4418102cf1a','default','2026-12-31 23:24:07.972134','18f67a2ff2d12c0253209c5e','18f67a2bcca54cd501582dff','18f67a21161ce5ae9eba0d0a','18f67a2130a8640e8170ddbf','classify','l3','target','balanced_accuracy',1.0,0,15,NULL);
INSERT INTO "metrics" VALUES('18f67a5eba6a0905c7d96b23','default','2026-12-31 23:27:28.454344','18f67a5d54be12a4b22d8772','18f67a5d54bd1fb3db4add1e','18f67a21161ce5ae9eba0d0a',NULL,'classify','source-only','source','accuracy',1.0,0,1,NULL);
INSERT INTO "metrics" VALUES('18f67a5eba6da0200373cafb','default','2026-12-31 23:27:28.454355','18f67a5d54be12a4b22d8772','18f67a5d54bd1fb3db4add1e','18f67a21161ce5ae9eba0d0a',NULL,'classify','source-only','source','balanced_accuracy',1.0,0,1,NULL);
INSERT INTO "metrics" VALUES('18f67a5ed61d772f51ce57ba','default','2026-12-31 23:27:28.918909','18f67a5d54be6b54e3844e8c','18f67a5d54bd1fb3db4add1e','18f67a21161ce5ae9eba0d0a','18f67a2130a8640e8170ddbf','classify','source-only','target','accuracy',1.0,0,15,NULL);
INSERT INTO "metrics" VALUES('18f67a5ed61e5e1d7317d91e','default','2026-12-31 23:27:28.918924','18f67a5d54be6b54e3844e8c','18f67a5d54bd1fb3db4add1e','18f67a21161ce5ae9eba0d0a','18f67a2130a8640e8170ddbf','classify','source-only','target','balanced_accuracy',1.0,0,15,NULL);
INSERT INTO "metrics" VALUES('18f67a5fc822f23a14e0c311','default','2026-12-31 23:27:32.979344','18f67a5d54bf7ebdee3a7d03','18f67a5d54bf4a8dacd26273','18f67a21161ce5ae9eba0d0a',NULL,'classify','l3','source','accuracy',1.0,0,1,NULL);
INSERT INTO "metrics" VALUES('18f67a5fc823a520e20a7a02','default','2026-12-31 23:27:32.979355','18f67a5d54bf7ebdee3a7d03','18f67a5d54bf4a8dacd26273','18f67a21161ce5ae9eba0d0a',NULL,'classify','l3','source','balanced_accuracy',1.0,0,1,NULL);
INSERT INTO "metrics" VALUES('18f67a60d1351b016367b6b3','default','2026-12-31 23:27:37.426494','18f67a5d54bff6b9ee5a7c25','18f67a5d54bfcf40f3270404','18f67a21161ce5ae9eba0d0a','18f67a2130a8640e8170ddbf','classify','l3','target','accuracy',1.0,0,15,NULL);
INSERT INTO "metrics" VALUES('18f67a60d135c1099c454f2b','default','2026-12-31 23:27:37.426504','18f67a5d54bff6b9ee5a7c25','18f67a5d54bfcf40f3270404','18f67a21161ce5ae9eba0d0a','18f67a2130a8640e8170ddbf','classify','l3','target','balanced_accuracy',1.0,0,15,NULL);
INSERT INTO "metrics" VALUES('18f67a60f966a6c745bddbfc','default','2026-12-31 23:27:38.100832','18f67a5d54c03f4199f852fe','18f67a5d54bf4a8dacd26273','18f67a21161ce5ae9eba0d0a','18f67a2130a8640e8170ddbf','classify','l3','target','accuracy',1.0,0,15,'{"stage": "unadapted"}');
INSERT INTO "metrics" VALUES('18f67a60f967597b1bdf7d1a','default','2026-12-31 23:27:38.100843','18f67a5d54c03f4199f852fe','18f67a5d54bf4a8dacd26273','18f67a21161ce5ae9eba0d0a','18f67a2130a8640e8170ddbf','classify','l3','target','balanced_accuracy',1.0,0,15,'{"stage": "unadapted"}');
CREATE TABLE projects (
	id VARCHAR NOT NULL, 
	CONSTRAINT pk_projects PRIMARY KEY (id)
);
INSERT INTO "projects" VALUES('default');
CREATE INDEX ix_jobs_parent_id ON jobs (parent_id);
CREATE INDEX ix_jobs_project_id ON jobs (project_id);
CREATE INDEX ix_jobs_status ON jobs (status);
CREATE INDEX ix_datasets_project_id ON datasets (project_id);
CREATE INDEX ix_checkpoints_project_id ON checkpoints (project_id);
CREATE INDEX ix_job_datasets_dataset_id ON job_datasets (dataset_id);
CREATE INDEX ix_metrics_checkpoint_id ON metrics (checkpoint_id);
CREATE INDEX ix_metrics_job_id ON metrics (job_id);
CREATE INDEX ix_metrics_project_id ON metrics (project_id);
COMMIT;
